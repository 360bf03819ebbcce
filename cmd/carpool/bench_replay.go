package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/carpooldb/carpool/internal/bench"
	"github.com/carpooldb/carpool/internal/bench/load"
	"github.com/carpooldb/carpool/internal/bench/replay"
	"github.com/carpooldb/carpool/internal/bench/report"
)

type benchReplayCommand struct {
	Log      string        `arg:"" help:"A general or slow log of MariaDB or MySQL, or Carpool's query log. It may be gzipped, or - for standard input."`
	Target   []string      `private:"" required:"" sep:"none" placeholder:"NAME=URL" help:"A server or proxy to replay it on. May repeat; the others are compared with the first."`
	Clients  []int         `default:"16" placeholder:"N" help:"How many logged connections are replayed at once (default 16). A list sweeps."`
	Compare  bool          `help:"List the statements whose answers differ from the first target's, and exit with 1 if any do."`
	Writes   bool          `help:"Also replay writes. The log then runs exactly once on each target, so give each its own copy of the data."`
	Duration time.Duration `default:"1s" help:"The least length of a round, which is a whole number of passes over the log."`
	Rounds   int           `default:"5" help:"Rounds for each target and number of clients."`
	WarmUp   time.Duration `name:"warmup" default:"200ms" help:"Load before each round that is not counted."`
	Threads  int           `placeholder:"N" help:"The generator's threads (default one for each core)."`
	Timeout  time.Duration `default:"30s" help:"How long to wait for a login, or for the reply to a statement."`
	PID      []string      `name:"pid" sep:"none" placeholder:"NAME=PID" help:"Count another local process as a target's. May repeat."`
	Out      string        `placeholder:"FILE" help:"Write the results as JSON."`
	HTML     string        `name:"html" placeholder:"FILE" help:"Write a page with plots."`
}

func (*benchReplayCommand) Help() string {
	return "Each logged connection is replayed in order, on a connection of its own. Writes are skipped unless --writes is given.\n\n" +
		examples(`carpool bench replay general.log --compare --target direct=mysql://app:secret@127.0.0.1:3306 \
    --target carpool=mysql://app:secret@127.0.0.1:9696`)
}

func (c *benchReplayCommand) Run() error {
	flags := benchFlags{
		Target: c.Target, Clients: c.Clients, Duration: c.Duration, Rounds: c.Rounds, WarmUp: c.WarmUp,
		Threads: c.Threads, Timeout: c.Timeout, PID: c.PID, Out: c.Out, HTML: c.HTML,
	}
	b, err := flags.plan("replay", "mysql", 0)
	if err != nil {
		return err
	}
	if err := c.checkFlags(b); err != nil {
		return usageError{err}
	}
	script, err := c.readScript()
	if err != nil {
		return usageError{fmt.Errorf("%s: %w", c.Log, err)}
	}
	if c.Writes {
		fmt.Fprintln(os.Stderr, "with --writes, the log is replayed once on each target, with no warm-up")
		b.Rounds = 1
		b.Duration = 0
	} else {
		fmt.Fprintln(os.Stderr, "writes are skipped, and each session is read-only; --writes replays them")
	}
	b.Replay = &bench.Replay{Script: script, Compare: c.Compare}
	return flags.run(b, &load.Replay{Script: script})
}

func (c *benchReplayCommand) checkFlags(b *bench.Bench) error {
	switch {
	case c.Compare && len(b.Targets) < 2:
		return errors.New("--compare needs two or more targets")
	case c.Writes && len(b.Clients) > 1:
		return errors.New("--writes replays the log only once, so it takes one number of --clients")
	case isSameFile(c.Log, c.Out) || isSameFile(c.Log, c.HTML):
		return errors.New("--out or --html would overwrite the log")
	}
	return nil
}

func isSameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// readScript fails if the log has nothing to replay, after it has shown why.
func (c *benchReplayCommand) readScript() (*replay.Script, error) {
	log, err := openInput(c.Log)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer log.Close()
	fmt.Fprintln(os.Stderr, "reading the log")
	script, err := replay.Read(log, c.Writes, replay.DefaultLimits)
	if err != nil {
		return nil, err
	}
	if script.Statements == 0 {
		skipped := report.Replay{Skipped: script.Skipped}
		report.Print(os.Stderr, skipped.SkippedTable())
		warn(script.Notes)
		return nil, fmt.Errorf("this %s has no statement to replay", script.Format)
	}
	return script, nil
}
