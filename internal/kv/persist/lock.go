package persist

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// lock keeps other processes out of the directory until the returned file is closed or the process ends.
func (f *files) lock() (*os.File, error) {
	held, err := os.OpenFile(f.path(lockName), os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(held.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return held, nil
	}
	held.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s is in use by another process", f.dir)
	}
	return nil, fmt.Errorf("locking %s: %w", f.dir, err)
}
