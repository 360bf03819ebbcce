package watch

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/carpooldb/carpool/internal/config"
)

const (
	busySamples      = 3 // consecutive samples in which CPU must be over its threshold
	cpuProfileLength = 10 * time.Second
	profileInterval  = 10 * time.Minute // between two of a kind
)

// Only files with such names are listed, served or removed.
var profileName = regexp.MustCompile(`^carpool-(\d{8}T\d{6}Z)-(cpu|heap)\.pprof$`)

const profileTime = "20060102T150405Z"

// Profiles saves a profile when CPU or memory is over its threshold.
type Profiles struct {
	settings func() config.Profiles
	log      *slog.Logger
	saving   sync.WaitGroup
	// These say when each kind may next be saved. Only Watch.Run uses them.
	nextCPU, nextHeap time.Time
}

// A Profile describes a saved file.
type Profile struct {
	Name  string    `json:"name"`
	Kind  string    `json:"kind"`
	Time  time.Time `json:"time"`
	Bytes int64     `json:"bytes"`
}

func (p *Profiles) consider(ctx context.Context, samples []Sample) {
	s := p.settings()
	now := time.Now()
	if s.Dir == "" {
		return
	}
	calm := func(sample Sample) bool { return sample.CPU < float64(s.CPUPercent) }
	if s.CPUPercent > 0 && len(samples) >= busySamples && !slices.ContainsFunc(samples[:busySamples], calm) && now.After(p.nextCPU) {
		p.nextCPU = now.Add(profileInterval)
		p.saving.Go(func() { p.save(s, "cpu", func(to io.Writer) error { return recordCPU(ctx, to) }) })
	}
	if s.Memory > 0 && samples[0].Memory >= int64(s.Memory) && now.After(p.nextHeap) {
		p.nextHeap = now.Add(profileInterval)
		p.saving.Go(func() { p.save(s, "heap", pprof.WriteHeapProfile) })
	}
}

func recordCPU(ctx context.Context, to io.Writer) error {
	if err := pprof.StartCPUProfile(to); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(cpuProfileLength):
	case <-ctx.Done():
	}
	return nil
}

// save writes a profile, and removes the oldest of its kind. Each kind has its own limit, so that one cannot push out the other.
func (p *Profiles) save(s config.Profiles, kind string, record func(io.Writer) error) {
	var data bytes.Buffer
	path := filepath.Join(s.Dir, "carpool-"+time.Now().UTC().Format(profileTime)+"-"+kind+".pprof")
	partial := filepath.Join(s.Dir, "carpool-"+kind+".tmp")
	err := record(&data)
	if err == nil {
		err = os.MkdirAll(s.Dir, 0o700)
	}
	if err == nil {
		err = os.WriteFile(partial, data.Bytes(), 0o600)
	}
	if err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		p.log.Warn("cannot save a profile", "kind", kind, "error", err)
		return
	}
	all := slices.DeleteFunc(p.List(), func(one Profile) bool { return one.Kind != kind })
	for _, old := range all[min(s.Keep, len(all)):] {
		os.Remove(filepath.Join(s.Dir, old.Name))
	}
	p.log.Info("saved a profile", "file", path)
}

// List returns the saved profiles, the latest first.
func (p *Profiles) List() (all []Profile) {
	entries, _ := os.ReadDir(p.settings().Dir) // there is none until the first is saved
	for _, entry := range slices.Backward(entries) {
		match := profileName.FindStringSubmatch(entry.Name())
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && match != nil {
			at, _ := time.Parse(profileTime, match[1])
			all = append(all, Profile{entry.Name(), match[2], at, info.Size()})
		}
	}
	return all
}

// Path returns "" unless name is that of a saved profile.
func (p *Profiles) Path(name string) string {
	if !slices.ContainsFunc(p.List(), func(one Profile) bool { return one.Name == name }) {
		return ""
	}
	return filepath.Join(p.settings().Dir, name)
}
