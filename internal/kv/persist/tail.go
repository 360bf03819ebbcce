package persist

import (
	"bytes"
	"cmp"
)

// Whatever the policy, a sync begins at syncAfter bytes, and writes wait for it at maxUnsynced.
const (
	syncAfter   = 16 << 20
	maxUnsynced = 64 << 20
)

// A tail is the log file that is being written. It belongs to one goroutine.
type tail struct {
	file file
	size int64
	// unsynced is a copy of the file's end. After a failed fsync the kernel may drop those
	// pages and call them clean, so a second fsync proves nothing until they are written again.
	unsynced []byte
	// syncing is how much of that a sync in the background covers, which will report to synced.
	syncing int
	synced  chan error
	suspect bool
}

func newTail(f file, size int64) *tail {
	return &tail{file: f, size: size, synced: make(chan error, 1)}
}

// write adds all of data, or none.
func (t *tail) write(data []byte, force bool) error {
	force = force || len(t.unsynced)+len(data) > maxUnsynced
	_, err := t.file.WriteAt(data, t.size)
	if err == nil && force {
		err = t.sync()
	}
	if err != nil {
		t.suspect = true
		_ = t.file.Truncate(t.size) // repair does it again
		return err
	}
	if t.size += int64(len(data)); !force {
		t.unsynced = append(t.unsynced, data...)
	}
	if len(t.unsynced) >= syncAfter {
		t.beginSync()
	}
	return nil
}

func (t *tail) sync() error {
	err := cmp.Or(t.awaitSync(), t.file.Sync())
	if t.suspect = err != nil; err == nil {
		t.unsynced = nil
	}
	return err
}

func (t *tail) beginSync() {
	if t.syncing == 0 && len(t.unsynced) > 0 && !t.suspect {
		t.syncing = len(t.unsynced)
		go func() { t.synced <- t.file.Sync() }()
	}
}

// endSync takes what came from synced.
func (t *tail) endSync(err error) error {
	if err == nil {
		t.unsynced = bytes.Clone(t.unsynced[t.syncing:])
	}
	t.syncing, t.suspect = 0, t.suspect || err != nil
	return err
}

func (t *tail) awaitSync() error {
	if t.syncing == 0 {
		return nil
	}
	return t.endSync(<-t.synced)
}

// repair must succeed between a failure and the next write. It never cuts off what was acknowledged.
func (t *tail) repair() error {
	if !t.suspect {
		return nil
	}
	_ = t.awaitSync() // what that missed is written again
	if err := t.file.Truncate(t.size); err != nil {
		return err
	}
	if _, err := t.file.WriteAt(t.unsynced, t.size-int64(len(t.unsynced))); err != nil {
		return err
	}
	return t.sync()
}
