package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/carpooldb/carpool/internal/bench/load"
	"github.com/carpooldb/carpool/internal/bench/probe"
	"github.com/carpooldb/carpool/internal/bench/replay"
	"github.com/carpooldb/carpool/internal/bench/report"
)

// Replay is what a benchmark of a log needs besides its workload.
type Replay struct {
	Script *replay.Script
	// Compare sets each target's answers against those of the first.
	Compare bool
}

// startReplay notes in the result what is known before any target is reached.
func (b *Bench) startReplay() {
	script := b.Replay.Script
	b.result.Replay = &report.Replay{Skipped: script.Skipped}
	for _, note := range script.Notes {
		b.result.Warn("%s", note)
	}
	if len(script.Sessions) >= b.mostClients() {
		return
	}
	connections := report.Count(len(script.Sessions), "connection")
	if script.Writes {
		b.result.Warn("the log has only %s, so no more clients than that run at once", connections)
	} else {
		b.result.Warn("the log has only %s, so several clients replay each at once, which favours caches and merging", connections)
	}
}

func (b *Bench) mostClients() int { return b.Clients[len(b.Clients)-1] }

// prepareReplay finds out whether the target is a Carpool proxy whose statistics can be read.
func (b *Bench) prepareReplay(ctx context.Context, s *targetRun) {
	if b.Replay.Compare {
		s.answers = replay.NewAnswers(b.Replay.Script)
	}
	if b.Replay.Compare && b.Replay.Script.Writes { // The writes are sent only once, so the measured pass must also give the answers.
		s.plan = s.plan.Recording(s.answers)
	}
	servers, err := probe.Servers(ctx, s.status)
	if errors.Is(err, probe.ErrNotCarpool) {
		return
	}
	if err != nil {
		b.warnMergingUnknown(s, err)
		return
	}
	s.isProxy = true
	b.warnOfSharedServers(s, servers)
	if probe.Listener(s.Address) == 0 { // The loopback addresses of a proxy on another machine are not this machine's.
		return
	}
	for _, address := range servers {
		if pid := probe.Listener(address); pid != 0 && !slices.Contains(s.PIDs, pid) {
			s.PIDs = append(s.PIDs, pid)
		}
	}
}

// warnOfSharedServers speaks up if a proxy's writes and another target's would go to the same data.
func (b *Bench) warnOfSharedServers(proxy *targetRun, servers []string) {
	for _, other := range b.Targets {
		if b.Replay.Script.Writes && slices.Contains(servers, other.Address) && other.Path == proxy.Path {
			b.result.Warn("%s is a server behind %s, so it got the writes twice; give each target its own copy of the data", other.Name, proxy.Name)
		}
	}
}

func (b *Bench) warnMergingUnknown(s *targetRun, cause error) {
	b.result.Warn("the share that %s merged is not known: %v", s.Name, cause)
}

// watchMerging reads a proxy's statistics. The function that it returns reads them again and returns sum with the change
// added. sum may be nil, and stays so for a target that has no such statistics.
func (b *Bench) watchMerging(ctx context.Context, s *targetRun) func(sum *report.Merging) *report.Merging {
	if !s.isProxy {
		return func(sum *report.Merging) *report.Merging { return sum }
	}
	before, errBefore := probe.Merging(ctx, s.status, replay.ReadOnlyGuard)
	return func(sum *report.Merging) *report.Merging {
		after, errAfter := probe.Merging(ctx, s.status, replay.ReadOnlyGuard)
		err := cmp.Or(errBefore, errAfter)
		if err == nil && after.Total() == 0 {
			err = errors.New("it keeps no statistics; mysql.max_shapes must be above 0")
		}
		if ctx.Err() != nil {
			return sum
		}
		if err != nil {
			b.warnMergingUnknown(s, err)
			return sum
		}
		if sum == nil {
			sum = &report.Merging{}
		}
		sum.AddChange(before, after)
		return sum
	}
}

// compareAnswers runs after the measured rounds, so that it does not slow them, and so that a new proxy has read its
// tables and merges. The first target runs both first and last, which shows the answers that change by themselves.
func (b *Bench) compareAnswers(ctx context.Context, runs []*targetRun) error {
	baseline := runs[0]
	merging := map[*targetRun]*report.Merging{}
	if !b.Replay.Script.Writes {
		for _, s := range append(slices.Clone(runs), baseline) {
			addMerging := b.watchMerging(ctx, s)
			if err := b.recordAnswers(ctx, s); err != nil {
				return s.wrapError(err)
			}
			merging[s] = addMerging(nil)
		}
	}
	for _, s := range runs[1:] {
		comparison := replay.Compare(b.Replay.Script, baseline.answers, s.answers)
		comparison.Baseline = baseline.Name
		comparison.Target = s.Name
		comparison.Merging = merging[s]
		b.result.Replay.Comparisons = append(b.result.Replay.Comparisons, comparison)
	}
	return nil
}

func (b *Bench) recordAnswers(ctx context.Context, s *targetRun) error {
	fmt.Fprintf(b.Progress, "%s, taking the answers of %s\n", report.Clients(b.mostClients()), s.Name)
	group, err := load.Connect(ctx, s.plan.Recording(s.answers), b.mostClients(), b.Load)
	if err != nil {
		return err
	}
	defer group.Close()
	m := group.Run(b.Duration)
	return cmp.Or(ctx.Err(), m.Outage)
}
