package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	workDirPrefix = "carpool-testbed-"

	// A socket's path must fit in 104 bytes on macOS, and the names below it take 40.
	maxTempDirLength = 60

	// A directory is made before it is locked, so a young one may still be claimed.
	minAbandonedAge = time.Minute
)

// A workDir holds one server's files. A guard removes it when this program
// ends. Should the guard die too, as in a power cut, the lock is gone and the
// next newWorkDir sweeps it away.
type workDir struct {
	path    string
	lock    *os.File
	remover *guard
}

func newWorkDir() (*workDir, error) {
	parent := os.TempDir()
	if len(parent) > maxTempDirLength || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	sweep(parent)
	path, err := os.MkdirTemp(parent, workDirPrefix)
	if err != nil {
		return nil, err
	}
	lock, err := tryLock(path)
	if err != nil {
		_ = os.Remove(path)
		return nil, err
	}
	// The second try is for a file that the dying server was just creating.
	remover, err := startGuard(`rm -rf "$1" || { sleep 1; rm -rf "$1"; }`, path)
	if err != nil {
		lock.Close()
		_ = os.Remove(path)
		return nil, err
	}
	return &workDir{path: path, lock: lock, remover: remover}, nil
}

func (d *workDir) join(name string) string {
	return filepath.Join(d.path, name)
}

// remove must follow the end of every process started in d.
func (d *workDir) remove() {
	d.remover.release()
	d.lock.Close()
}

// sweep removes abandoned directories. It is best effort: some may be another user's.
func sweep(parent string) {
	paths, _ := filepath.Glob(filepath.Join(parent, workDirPrefix+"*"))
	for _, path := range paths {
		info, err := os.Lstat(path)
		if err != nil || !info.IsDir() || time.Since(info.ModTime()) < minAbandonedAge {
			continue
		}
		if lock, err := tryLock(path); err == nil {
			_ = os.RemoveAll(path)
			lock.Close()
		}
	}
}

// tryLock locks a directory until the file is closed or this program ends.
func tryLock(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return file, nil
}
