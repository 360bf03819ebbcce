package kv_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/kv"
	"github.com/carpooldb/carpool/internal/netloop"
)

const redisDump = "testdata/storage/redis-7.2.rdb"

func (s storedDoor) dumpPath() string { return filepath.Join(s.dir, "dump.rdb") }

// copyIn copies a file to dump.rdb. It sets the time, which a file system's clock may be too coarse to change.
func (s storedDoor) copyIn(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(s.dumpPath(), data, 0o600))
	must(t, os.Chtimes(s.dumpPath(), time.Time{}, time.Now().Add(time.Minute)))
}

// startQuietly returns the error of the start, and lets the door log errors.
func startQuietly(t *testing.T, dir string) (*kv.Door, error) {
	cfg, err := config.Parse("c.yaml", []byte("kv: {listen: 0, dir: "+dir+"}"), nil)
	must(t, err)
	log := slog.New(slog.DiscardHandler)
	group, err := netloop.Start(netloop.Options{Log: log})
	must(t, err)
	t.Cleanup(group.Close)
	return kv.Start(group, cfg.KV, log)
}

func TestADumpIsLoadedIntoAnEmptyStore(t *testing.T) {
	want := startFromDump(t, redisDump).contents()
	for name, commands := range map[string][]string{
		"never used": nil,
		"flushed":    {"SET text old", "SAVE", "FLUSHALL"},
		"expired":    {"SET text old PX 1"},
	} {
		s := startStored(t, t.TempDir())
		for _, command := range commands {
			s.expect(command, "+OK")
		}
		eventually(t, "the expiry", func() bool { return s.do("EXISTS text") == "0" })
		s.stop()
		s.copyIn(t, redisDump)
		s = s.restart(t)
		s.expectContents(name, want)
		s.expect("SET later v", "+OK")
		s = s.restart(t)
		s.expect("DEL later", "1")
		must(t, os.Remove(s.dumpPath()))
		s.restart(t).expectContents(name+", once the dump is gone", want)
	}
}

func TestADumpBesideOtherDataStopsTheStart(t *testing.T) {
	for _, commands := range [][]string{
		{"SET k v"}, {"SELECT 15", "SET k v", "SAVE"},
		{`FUNCTION LOAD "#!lua name=own\nredis.register_function('f', function() end)"`},
	} {
		s := startStored(t, t.TempDir())
		for _, command := range commands {
			s.do(command)
		}
		want := s.contents()
		s.stop()
		s.copyIn(t, redisDump)
		if _, err := startQuietly(t, s.dir); err == nil || !strings.Contains(err.Error(), "move dump.rdb out") {
			t.Fatalf("after %s: got %v", commands, err)
		}
		must(t, os.Remove(s.dumpPath()))
		s.restart(t).expectContents("without the dump", want)
	}
}

func TestADamagedDumpLeavesTheStoreEmpty(t *testing.T) {
	s := startStored(t, t.TempDir())
	s.stop()
	s.copyIn(t, redisDump)
	info, err := os.Stat(s.dumpPath())
	must(t, err)
	must(t, os.Truncate(s.dumpPath(), info.Size()-20))
	if _, err := startQuietly(t, s.dir); err == nil || !strings.Contains(err.Error(), "dump.rdb") {
		t.Fatalf("got %v", err)
	}
	must(t, os.Remove(s.dumpPath()))
	s.restart(t).expect("DBSIZE", "0")
}

func TestTheStoresOwnDumpIsLoadedOnlyIfItIsCopiedBack(t *testing.T) {
	s := startStored(t, t.TempDir())
	for _, command := range []string{"SET k v", "SAVE", "FLUSHALL"} {
		s.expect(command, "+OK")
	}
	s = s.restart(t)
	s.expect("DBSIZE", "0")
	s.stop()

	whole := t.TempDir()
	must(t, os.CopyFS(whole, os.DirFS(s.dir)))
	startStored(t, whole).expect("DBSIZE", "0")

	s.copyIn(t, s.dumpPath())
	s.restart(t).expect("GET k", `"v"`)
}

func TestADirectoryFromBeforeTheNoteKeepsItsData(t *testing.T) {
	for last, want := range map[string]string{"SET later v": "2", "FLUSHALL": "0"} {
		s := startStored(t, t.TempDir())
		for _, command := range []string{"SET k v", "SAVE", last} {
			s.expect(command, "+OK")
		}
		s.stop()
		must(t, os.Remove(filepath.Join(s.dir, "carpool.known-dump")))
		s = s.restart(t)
		s.expect("DBSIZE", want)
		s.restart(t).expect("DBSIZE", want)
	}
}

func TestWritesAreRefusedOnceTheDirectoryIsGone(t *testing.T) {
	for name, remove := range map[string]func(dir string) error{
		"removed": os.RemoveAll,
		"moved":   func(dir string) error { return os.Rename(dir, dir+".old") },
		"log replaced": func(dir string) error {
			log := filepath.Join(dir, "log-00000001")
			_ = os.Remove(log)
			return os.WriteFile(log, nil, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "data")
			d, err := startQuietly(t, dir)
			must(t, err)
			dial(t, d.Addrs()[0]).expect("SET k v", "+OK")
			must(t, remove(dir))
			for range 2 {
				if got := dial(t, d.Addrs()[0]).do("SET lost v"); !strings.HasPrefix(got, "-MISCONF") {
					t.Errorf("a write got %s", got)
				}
			}

			// The data can still be read, and rescued.
			c := dial(t, d.Addrs()[0])
			c.expect("GET k", `"v"`)
			must(t, os.MkdirAll(dir, 0o700))
			c.expect("SAVE", "+OK")
			c.conn.Close()
			if d.Shutdown(t.Context()) == nil {
				t.Error("the shutdown reported no failure")
			}
			startFromDump(t, filepath.Join(dir, "dump.rdb")).expect("GET k", `"v"`)
		})
	}
}
