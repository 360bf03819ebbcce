package persist

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A tape is Data that consists of all that was ever appended.
type tape struct {
	*Dir
	mu     sync.Mutex
	text   []byte
	logged bytes.Buffer
}

func (p *tape) Load(r io.Reader, _ int64) (err error) { p.text, err = io.ReadAll(r); return err }
func (p *tape) Replay(effects []byte) error           { p.text = append(p.text, effects...); return nil }
func (p *tape) IsEmpty() bool                         { return len(p.text) == 0 }
func (p *tape) Changes() int64                        { return 0 }

func (p *tape) Snapshot(_ context.Context, w io.Writer, frozen func()) error {
	p.mu.Lock()
	text := p.text
	frozen()
	p.mu.Unlock()
	_, err := w.Write(text)
	return err
}

func (p *tape) write(text string) error {
	p.mu.Lock()
	p.text = append(p.text, text...)
	position := p.Append([]byte(text))
	p.mu.Unlock()
	done := make(chan error, 1)
	p.Await(position, func(err error) { done <- err })
	return <-done
}

func (p *tape) compactNow(t *testing.T) (failed bool) {
	must(t, p.Compact())
	eventually(t, "the compaction", func() bool { return p.Status().Compaction.Began.IsZero() })
	return p.Status().Compaction.Failed
}

// A disk is asked before each write and sync, and may refuse. What it failed to sync is lost.
type disk func(operation, name string) error

func soundDisk(string, string) error { return nil }

type testFile struct {
	*os.File
	disk disk

	mu    sync.Mutex
	dirty [][2]int64
}

func (f *testFile) WriteAt(data []byte, at int64) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	n, _ := f.File.WriteAt(data[:len(data)/2], at)
	if err := f.disk("write", filepath.Base(f.Name())); err != nil {
		return n, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dirty = append(f.dirty, [2]int64{at, int64(len(data))})
	return f.File.WriteAt(data, at)
}

func (f *testFile) Sync() error {
	err := f.disk("sync", filepath.Base(f.Name()))
	f.mu.Lock()
	defer f.mu.Unlock()
	for ; len(f.dirty) > 0; f.dirty = f.dirty[1:] {
		if err != nil {
			_, _ = f.File.WriteAt(make([]byte, f.dirty[0][1]), f.dirty[0][0])
		}
	}
	return err
}

func openTape(dir, fsync string, disk disk) (p *tape, err error) {
	p = new(tape)
	p.Dir, err = open(&files{dir: dir, open: func(path string, flag int) (file, error) {
		f, err := os.OpenFile(path, flag, fileMode)
		return &testFile{File: f, disk: disk}, err
	}}, fsync, p, slog.New(slog.NewTextHandler(&p.logged, nil)))
	return p, err
}

func mustOpen(t *testing.T, dir, fsync string, disk disk) *tape {
	t.Helper()
	p, err := openTape(dir, fsync, disk)
	must(t, err)
	return p
}

func contents(t *testing.T, dir string) string {
	t.Helper()
	p := mustOpen(t, dir, "no", soundDisk)
	must(t, p.Close())
	return string(p.text)
}

var words = []string{"one ", "two ", "three "}

// wordLog returns a log with a record for each word, and where those begin and the last ends.
func wordLog(t *testing.T) (dir, path string, data []byte, bounds []int) {
	dir, bounds = t.TempDir(), []int{len(logHeader)}
	p := mustOpen(t, dir, "always", soundDisk)
	for i, word := range words {
		must(t, p.write(word))
		bounds = append(bounds, bounds[i]+recordHead+len(word+string(recordEnd)))
	}
	must(t, p.Close())
	data, err := os.ReadFile(p.files.log(1))
	must(t, err)
	return dir, p.files.log(1), data, bounds
}

func TestALogMayBeCutAnywhere(t *testing.T) {
	dir, path, data, bounds := wordLog(t)
	for size := range len(data) + 1 {
		must(t, os.WriteFile(path, data[:size], fileMode))
		passed, _ := slices.BinarySearch(bounds, size+1)
		p := mustOpen(t, dir, "no", soundDisk)
		must(t, p.write("more"))
		must(t, p.Close())
		if warned := strings.Contains(p.logged.String(), "torn"); warned == slices.Contains(bounds, size) {
			t.Errorf("at %d it logged %q", size, &p.logged)
		}
		if got, want := contents(t, dir), strings.Join(words[:max(passed-1, 0)], "")+"more"; got != want {
			t.Errorf("at %d: got %q, want %q", size, got, want)
		}
	}
}

func TestZerosAtTheEndAreTorn(t *testing.T) {
	dir, path, data, _ := wordLog(t)
	half := fillHead(bytes.Repeat([]byte("x"), 2*sectorSize))[:sectorSize-len(data)]
	for _, end := range [][]byte{nil, half} {
		must(t, os.WriteFile(path, slices.Concat(data, end, make([]byte, 4096)), fileMode))
		if got := contents(t, dir); got != strings.Join(words, "") {
			t.Errorf("got %q", got)
		}
	}
}

func TestADamagedRecordThatEndsInZerosIsNotTorn(t *testing.T) {
	dir := t.TempDir()
	p := mustOpen(t, dir, "no", soundDisk)
	must(t, p.write("yes"+string(make([]byte, 2*sectorSize))))
	must(t, p.Close())
	path := (&files{dir: dir}).log(1)
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.Replace(data, []byte("yes"), []byte("yet"), 1), fileMode))
	expectRefusal(t, dir, "damaged")
}

func expectRefusal(t *testing.T, dir, want string) {
	t.Helper()
	if _, err := openTape(dir, "no", soundDisk); err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want %s", err, want)
	}
}

func TestDamageStopsTheStart(t *testing.T) {
	dir, path, data, bounds := wordLog(t)
	for i := range data {
		flipped, offset := slices.Clone(data), 0
		flipped[i] ^= 1 << (i % 8)
		must(t, os.WriteFile(path, flipped, fileMode))
		if passed, _ := slices.BinarySearch(bounds, i+1); passed > 0 {
			offset = bounds[passed-1]
		}
		expectRefusal(t, dir, fmt.Sprintf("%s: at offset %d:", path, offset))
	}
	f := files{dir: dir}
	must(t, os.WriteFile(path, data[:len(data)-1], fileMode))
	must(t, os.WriteFile(f.log(2), []byte(logHeader), fileMode))
	expectRefusal(t, dir, "incomplete")
	must(t, os.Remove(path))
	expectRefusal(t, dir, path)
	must(t, os.Remove(f.base(1)))
	expectRefusal(t, dir, "has no base")
}

func TestADirectoryIsLocked(t *testing.T) {
	dir := t.TempDir()
	p := mustOpen(t, dir, "no", soundDisk)
	expectRefusal(t, dir, "in use")
	must(t, p.Close())
}

func TestWritingResumesAfterAFailure(t *testing.T) {
	for _, c := range [][2]string{{"always", "write"}, {"always", "sync"}, {"everysec", "write"}, {"everysec", "sync"}} {
		t.Run(c[0]+" "+c[1], func(t *testing.T) {
			var broken atomic.Bool
			dir := t.TempDir()
			p := mustOpen(t, dir, c[0], func(operation, _ string) error {
				if operation == c[1] && broken.Load() {
					return syscall.ENOSPC
				}
				return nil
			})
			must(t, p.write("before "))
			broken.Store(true)
			if err := p.write("during "); !errors.Is(err, syscall.ENOSPC) && c != [2]string{"everysec", "sync"} {
				t.Errorf("the write got %v", err)
			}
			eventually(t, "a refusal", func() bool { return p.Err() != nil })
			if p.write("late ") == nil {
				t.Error("a write was acknowledged")
			}
			broken.Store(false)
			eventually(t, "recovery", func() bool { return p.Err() == nil })
			must(t, p.write("after"))
			must(t, p.Close())
			if got := contents(t, dir); got != "before during late after" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAFailedCompactionLosesNothing(t *testing.T) {
	var broken atomic.Bool
	dir := t.TempDir()
	p := mustOpen(t, dir, "always", func(_, name string) error {
		if name == tempName && broken.Load() {
			return syscall.ENOSPC
		}
		return nil
	})
	for _, fails := range []bool{true, true, false, true} {
		must(t, p.write("x"))
		if broken.Store(fails); p.compactNow(t) != fails {
			t.Errorf("its failure is not %v", fails)
		}
	}
	must(t, p.Close())
	if got := contents(t, dir); got != "xxxx" {
		t.Errorf("got %q", got)
	}
}

func TestACrashAtAnyStepLosesNothing(t *testing.T) {
	var mu sync.Mutex
	var acknowledged atomic.Int64
	dir, copies, least := t.TempDir(), t.TempDir(), map[string]int{}
	must(t, os.WriteFile(filepath.Join(dir, dumpName), []byte("dump "), fileMode))
	p := mustOpen(t, dir, "always", func(string, string) error {
		mu.Lock()
		defer mu.Unlock()
		// A copy fails if the other goroutine renames or removes a file meanwhile.
		for done := false; !done; {
			to, err := os.MkdirTemp(copies, "")
			if err != nil {
				return err
			}
			known := int(acknowledged.Load())
			if done = os.CopyFS(to, os.DirFS(dir)) == nil; done {
				least[to] = known
			}
		}
		return nil
	})
	for i := range 9 {
		if i%3 == 1 {
			_ = p.Compact() // the last may be under way
		}
		must(t, p.write(fmt.Sprint(i)))
		acknowledged.Add(1)
	}
	eventually(t, "the compaction", func() bool { return p.Status().Compaction.Began.IsZero() })
	must(t, p.Close())
	for crashed, known := range least {
		if got := contents(t, crashed); !strings.HasPrefix("dump 012345678", got) || len(got) < len("dump ")+known {
			t.Errorf("got %q after %d writes", got, known)
		}
	}
}

func TestALongLogIsCompacted(t *testing.T) {
	p := mustOpen(t, t.TempDir(), "no", soundDisk)
	p.CompactAsNeeded()
	must(t, p.write("x"))
	p.written.Add(minCompaction)
	eventually(t, "a compaction", func() bool { return p.Status().Compaction.Successes == 1 })
	must(t, p.Close())
	if logs, _ := p.files.generations(logPattern); !slices.Equal(logs, []uint64{2}) || p.Status().LogBytes != 0 {
		t.Errorf("it left the logs %v, and %+v", logs, p.Status())
	}
}

func FuzzLog(f *testing.F) {
	f.Add(append([]byte(logHeader), fillHead(make([]byte, recordHead+3))...))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := logReader{file: bytes.NewReader(data), size: int64(len(data))}
		if err := r.replay(func([]byte) error { return nil }); r.offset > r.size || err == nil && r.offset != r.size {
			t.Errorf("it stopped at %d of %d: %v", r.offset, r.size, err)
		}
	})
}

func TestAMovedDirectoryIsNoticedWithoutAWrite(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	p := mustOpen(t, dir, "no", soundDisk)
	must(t, os.Rename(dir, dir+".old"))
	eventually(t, "a refusal", func() bool { return p.Err() != nil })
	must(t, os.Rename(dir+".old", dir))
	eventually(t, "recovery", func() bool { return p.Err() == nil })
	must(t, p.write("after"))
	must(t, p.Close())
	if got := contents(t, dir); got != "after" {
		t.Errorf("got %q", got)
	}
}
