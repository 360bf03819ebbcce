package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/carpooldb/carpool/internal/status"
)

const (
	lockName = "carpool.lock"
	tempName = "carpool.tmp"
	dumpName = "dump.rdb"
	// Each compaction starts a generation. Its base is a snapshot of the data at the moment its log began.
	basePattern = "base-%08d.rdb"
	logPattern  = "log-%08d"
	fileMode    = 0o600
)

// A file is open for writing. It is an interface so that tests can make it fail.
type file interface {
	io.WriterAt
	Truncate(size int64) error
	Stat() (os.FileInfo, error)
	Sync() error
	Close() error
}

func openFile(path string, flag int) (file, error) { return os.OpenFile(path, flag, fileMode) }

// files names, opens and replaces the files of one directory.
type files struct {
	dir   string
	open  func(path string, flag int) (file, error)
	syncs status.Histogram // how long the log's fsyncs take
}

func (f *files) path(name string) string       { return filepath.Join(f.dir, name) }
func (f *files) base(generation uint64) string { return f.path(fmt.Sprintf(basePattern, generation)) }
func (f *files) log(generation uint64) string  { return f.path(fmt.Sprintf(logPattern, generation)) }

// generations lists, in order, the generations that have a file named by pattern.
func (f *files) generations(pattern string) (found []uint64, _ error) {
	entries, err := os.ReadDir(f.dir)
	for _, entry := range entries {
		var n uint64
		if _, err := fmt.Sscanf(entry.Name(), pattern, &n); err == nil && entry.Name() == fmt.Sprintf(pattern, n) {
			found = append(found, n)
		}
	}
	slices.Sort(found)
	return found, err
}

func (f *files) syncDir(path string) error {
	dir, err := f.open(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}

// makeDir makes the directory and any missing parents, durably.
func (f *files) makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := f.makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return f.syncDir(parent)
}

// openLog opens a generation's log for appending after its first size bytes. If size is 0, it starts a new log.
func (f *files) openLog(generation uint64, size int64) (*logFile, error) {
	opened, err := f.open(f.log(generation), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	t := &logFile{file: opened, path: f.log(generation), size: size, syncs: &f.syncs, synced: make(chan error, 1)}
	t.identity, err = opened.Stat()
	if err != nil {
		opened.Close()
		return nil, err
	}
	header := []byte(logHeader)
	if size > 0 {
		header = nil
	}
	if err = opened.Truncate(size); err == nil {
		err = cmp.Or(t.write(header, true), f.syncDir(f.dir))
	}
	if err != nil {
		opened.Close()
		return nil, err
	}
	return t, nil
}

// replace writes a file atomically: after a crash it is either complete or unchanged. fill writes the contents to a temporary
// file, and returns the final path.
func (f *files) replace(ctx context.Context, fill func(io.Writer) (path string, err error)) (size int64, err error) {
	temp := f.path(tempName)
	opened, err := f.open(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return 0, err
	}
	w := &pacedWriter{ctx: ctx, file: opened}
	path, err := fill(w)
	if err == nil {
		err = opened.Sync()
	}
	if err = cmp.Or(err, opened.Close()); err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		os.Remove(temp)
		return 0, err
	}
	return w.size, f.syncDir(f.dir)
}

// A pacedWriter syncs as it goes, so that the log's fsync never queues behind a whole snapshot.
type pacedWriter struct {
	ctx          context.Context
	file         file
	size, synced int64
}

func (w *pacedWriter) Write(data []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, errClosed
	}
	n, err := w.file.WriteAt(data, w.size)
	w.size += int64(n)
	if err == nil && w.size-w.synced >= syncAfter {
		w.synced = w.size
		err = w.file.Sync()
	}
	return n, err
}

// prune removes the files of generations before base. A file that cannot be removed is harmless, and is tried again later.
func (f *files) prune(base uint64) {
	for _, pattern := range []string{basePattern, logPattern} {
		found, _ := f.generations(pattern)
		for _, generation := range found {
			if generation < base {
				os.Remove(f.path(fmt.Sprintf(pattern, generation)))
			}
		}
	}
}
