// Carpool is a MySQL proxy, a Redis-compatible store and an ingest server. This package holds only the command line and
// the wiring of the doors. Results go to standard output, logs and errors to standard error, and no message holds a password.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"runtime"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/self"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

type commands struct {
	Serve      serveCommand      `cmd:"" help:"Run the proxy, and the other doors."`
	Check      checkCommand      `cmd:"" help:"Validate a configuration and the nodes that it names."`
	Audit      auditCommand      `cmd:"" help:"Look for rows and shards that break their rules."`
	Import     importCommand     `cmd:"" help:"Convert the configuration of another proxy."`
	Send       sendCommand       `cmd:"" help:"Send each line of a file to the ingest door, as an event."`
	Bench      benchCommand      `cmd:"" help:"Measure, profile and compare servers."`
	Demo       demoCommand       `cmd:"" help:"Run a throwaway sharded cluster with sample data."`
	Completion completionCommand `cmd:"" help:"Print a script that completes commands in bash, zsh or fish."`
	Version    versionCommand    `cmd:"" help:"Print the version."`
}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	command, err := parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "carpool: %s\nSee carpool --help.\n", err)
		return exitUsage
	}
	level := new(slog.LevelVar)
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	err = command.Run(log, level)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "carpool:", err)
	if _, ok := errors.AsType[*config.Error](err); ok || errors.As(err, &usageError{}) {
		return exitUsage
	}
	return exitFailure
}

func newParser() *kong.Kong {
	return kong.Must(&commands{}, kong.Name("carpool"),
		kong.Description("A MySQL proxy that pools, shards and merges key lookups, with a Redis-compatible store and an ingest server.\n\n"+
			examples("carpool demo", "carpool serve --backend mysql://app:secret@127.0.0.1:3306")),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
}

// A usageError is a mistake in the flags, or in a file that they name.
type usageError struct{ error }

// examples ends a command's help.
func examples(lines ...string) string {
	return "Examples:\n\n  " + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ")
}

// loadConfig refuses a file that opens no door, as there is nothing to run.
func loadConfig(path string) (*config.Config, error) {
	cfg, err := config.Load(path)
	if err == nil && len(cfg.Doors()) == 0 {
		return nil, &config.Error{File: path, Cause: "nothing to serve: add a mysql section, a kv section or an ingest section"}
	}
	return cfg, err
}

var (
	// login matches up to the end of the password or token of a URL, or of a DSN such as app:secret@tcp(db).
	login  = regexp.MustCompile(`(?s)^([^/:]*:(?://(?:[^:@]*:)?)?).*@`)
	socket = regexp.MustCompile(`^(--[\w-]+=)?unix:`)
)

func hidePassword(arg string) string {
	if socket.MatchString(arg) {
		return arg
	}
	return login.ReplaceAllString(arg, "${1}password@")
}

// parse reads the arguments, and keeps a password that is given in the wrong place out of its errors. The parser may quote
// any piece of a value, so after a failure the arguments are parsed again with their passwords hidden, and that error is returned.
func parse(args []string) (*kong.Context, error) {
	command, err := newParser().Parse(args)
	if err == nil {
		return command, refuseStrayLogins(command)
	}
	_, err = newParser().Parse(config.Map(args, hidePassword))
	return nil, cmp.Or(err, errors.New("a password is malformed"))
}

// refuseStrayLogins fails if a flag or argument holds a password, since a later message could repeat it.
// It skips the values tagged `private`, which may hold a password or text that looks like one.
func refuseStrayLogins(command *kong.Context) error {
	for _, step := range command.Path {
		value := step.Positional
		if step.Flag != nil {
			value = step.Flag.Value
		}
		if value == nil || value.Tag.Has("private") {
			continue
		}
		texts, _ := value.Target.Interface().([]string)
		if text, ok := value.Target.Interface().(string); ok {
			texts = []string{text}
		}
		for _, text := range texts {
			if hidePassword(text) != text {
				return fmt.Errorf("%s takes no URL or password: %s", value.ShortSummary(), hidePassword(text))
			}
		}
	}
	return nil
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Printf("carpool %s %s %s/%s\n", self.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
