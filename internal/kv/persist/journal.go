package persist

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	syncInterval  = time.Second
	retryPause    = 100 * time.Millisecond
	maxKeptBuffer = 1 << 20
)

var errClosed = errors.New("the server is stopping")

// A journal is the log, across its files. All that is appended during one write goes into the next, as one record.
type journal struct {
	files *files
	fsync string
	log   *slog.Logger

	mu       sync.Mutex
	open     []byte // the record that Append adds to, after room for its head
	spare    []byte
	queue    []step
	appended uint64
	newest   uint64 // the generation that Append adds to
	stored   uint64
	waiters  []waiter

	failure atomic.Pointer[error] // set under mu, so that no waiter misses it
	written atomic.Int64          // bytes of records, counting those found at the start

	wake, stop chan struct{}
	stopped    chan error

	// These are the writing goroutine's.
	tail  *tail
	steps []step
	due   []waiter
}

// A step is a record to write, or else a move to the next file.
type step struct {
	record   []byte
	position uint64
	cut      *cut
}

// A cut is the start of a generation's log. done is closed once that file exists, and all before it is synced.
type cut struct {
	generation uint64
	written    int64 // before it
	done       chan struct{}
}

type waiter struct {
	position uint64
	done     func(error)
}

// Append copies effects, and returns their position. It does not wait.
func (j *journal) Append(effects []byte) uint64 {
	j.mu.Lock()
	first := j.open == nil
	if first {
		j.open, j.spare = append(j.spare[:0], make([]byte, recordHead)...), nil
	}
	j.open = append(j.open, effects...)
	j.appended++
	position := j.appended
	if j.mu.Unlock(); first {
		j.signal()
	}
	return position
}

func (j *journal) signal() {
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

// Await calls done, on any goroutine, once a position is as durable as the policy asks, or cannot be for now.
func (j *journal) Await(position uint64, done func(error)) {
	j.mu.Lock()
	switch err := j.Err(); {
	case position <= j.stored:
		j.mu.Unlock()
		done(nil)
	case err != nil:
		j.mu.Unlock()
		done(err)
	default:
		j.waiters = append(j.waiters, waiter{position, done})
		j.mu.Unlock()
	}
}

// Unstored is the latest position, or 0 if all are stored.
func (j *journal) Unstored() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stored == j.appended {
		return 0
	}
	return j.appended
}

// Err is why writes must be refused now, or nil.
func (j *journal) Err() error {
	if failure := j.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// cut sends later appends to a new file. It does not wait.
func (j *journal) cut() *cut {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.endRecord()
	j.newest++
	c := &cut{generation: j.newest, done: make(chan struct{})}
	j.queue = append(j.queue, step{position: j.appended, cut: c})
	j.signal()
	return c
}

func (j *journal) endRecord() {
	if j.open != nil {
		j.queue, j.open = append(j.queue, step{record: append(j.open, recordEnd), position: j.appended}), nil
	}
}

func (j *journal) run() {
	ticker := time.NewTicker(syncInterval)
	defer ticker.Stop()
	for {
		wake, retry := j.wake, (<-chan time.Time)(nil)
		if j.Err() != nil {
			wake, retry = nil, time.After(retryPause)
		}
		select {
		case <-wake:
			j.report(j.flush())
		case <-retry:
			j.report(j.flush())
		case <-ticker.C:
			if j.fsync != "no" {
				j.tail.beginSync()
			}
		case err := <-j.tail.synced:
			if j.tail.endSync(err) != nil {
				j.report(err)
			}
		case <-j.stop:
			err := cmp.Or(j.flush(), j.tail.sync(), j.tail.file.Close())
			j.fail(errClosed)
			j.stopped <- err
			return
		}
	}
}

// flush keeps the steps that fail. Memory has their effects, so the log must have them before any other.
func (j *journal) flush() error {
	j.mu.Lock()
	j.endRecord()
	j.steps = append(j.steps, j.queue...)
	j.queue = slices.Delete(j.queue, 0, len(j.queue))
	j.mu.Unlock()
	if err := j.tail.repair(); err != nil {
		return err
	}
	for len(j.steps) > 0 {
		if err := j.perform(j.steps[0]); err != nil {
			return err
		}
		j.advance(j.steps[0])
		j.steps = slices.Delete(j.steps, 0, 1)
	}
	return nil
}

func (j *journal) perform(s step) error {
	if s.cut == nil {
		if err := j.tail.write(seal(s.record), j.fsync == "always"); err != nil {
			return err
		}
		j.written.Add(int64(len(s.record)))
		return nil
	}
	// Only the last log may be torn, so this one is synced before there is another.
	if err := j.tail.sync(); err != nil {
		return err
	}
	next, err := j.files.openLog(s.cut.generation, 0)
	if err != nil {
		return err
	}
	j.tail.file.Close()
	j.tail, s.cut.written = next, j.written.Load()
	close(s.cut.done)
	return nil
}

func (j *journal) advance(s step) {
	j.mu.Lock()
	if j.stored = s.position; s.record != nil && cap(s.record) <= maxKeptBuffer {
		j.spare = s.record
	}
	j.waiters = slices.DeleteFunc(j.waiters, func(w waiter) bool {
		if w.position <= j.stored {
			j.due = append(j.due, w)
		}
		return w.position <= j.stored
	})
	j.mu.Unlock()
	for _, w := range j.due {
		w.done(nil)
	}
	j.due = slices.Delete(j.due, 0, len(j.due))
}

func (j *journal) report(err error) {
	switch failing := j.Err() != nil; {
	case err != nil:
		if !failing {
			j.log.Error("the kv log cannot be written, so writes are refused", "error", err)
		}
		j.fail(withoutPath(err))
	case failing:
		j.failure.Store(nil)
		j.log.Info("the kv log can be written again")
	}
}

func (j *journal) fail(err error) {
	j.mu.Lock()
	waiters := j.waiters
	j.waiters = nil
	j.failure.Store(&err)
	j.mu.Unlock()
	for _, w := range waiters {
		w.done(err)
	}
}

// withoutPath is an error as clients are told it.
func withoutPath(err error) error {
	if located, ok := errors.AsType[*fs.PathError](err); ok {
		return located.Err
	}
	return err
}
