package netloop

import (
	"iter"
	"runtime/debug"
	"sync"
	"time"
)

// A Job is straight-line code that may wait. It runs on a loop, so it must
// wait only through its Task.
type Job interface{ Run(t *Task) }

type JobFunc func(t *Task)

func (f JobFunc) Run(t *Task) { f(t) }

// A Task is a coroutine running a Job. Switching to it bypasses Go's
// scheduler, so waiting costs about as little as a callback would.
type Task struct {
	loop   *Loop
	job    Job
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	stop   func()
	queued bool
	alarm  Timer

	// Interrupt asks the job to give up. Whoever sets it also calls Wake; the
	// waits that can be given up return it.
	Interrupt error
}

// unwind is the panic that ends a task which still waits when its loop stops.
type unwind struct{}

// Go starts job as soon as what is running returns or waits.
func (l *Loop) Go(job Job) {
	t, ok := l.idleTasks.Take()
	if !ok {
		t = &Task{loop: l}
		t.alarm.Fire = t.Wake
		t.resume, t.stop = iter.Pull(t.serve)
		l.tasks[t] = struct{}{}
	}
	t.job = job
	t.Interrupt = nil
	t.Wake()
}

// dropTask ends a coroutine that a burst of load left behind. The spare buffers are left from that burst too.
func (l *Loop) dropTask(t *Task) {
	delete(l.tasks, t)
	t.stop()
	l.buffers = bufferPool{}
}

// GoLast starts job once all of this pass's input has been handled, and
// before the output is sent: the moment to dispatch a batch.
func (l *Loop) GoLast(job Job) { l.late.push(job) }

func (l *Loop) runReady() {
	for !l.ready.empty() {
		for _, t := range l.ready.take() {
			t.queued = false
			if t.job != nil {
				t.resume()
			}
		}
	}
}

func (t *Task) serve(yield func(struct{}) bool) {
	t.yield = yield
	l := t.loop
	for {
		t.runJob()
		t.job = nil
		if !l.idleTasks.Keep(l, t) {
			delete(l.tasks, t)
			return
		}
		if !yield(struct{}{}) {
			return
		}
	}
}

func (t *Task) runJob() {
	defer func() {
		if cause := recover(); cause != nil && cause != (unwind{}) {
			t.loop.logPanic(cause)
		}
	}()
	t.job.Run(t)
}

func (l *Loop) logPanic(cause any) {
	l.log.Error("internal error", "panic", cause, "stack", string(debug.Stack()))
}

func (t *Task) Loop() *Loop { return t.loop }

// Park waits for Wake. It may also return for no reason, so call it in a loop
// that checks what it waits for.
func (t *Task) Park() {
	if !t.yield(struct{}{}) {
		panic(unwind{})
	}
}

// ParkUntil is Park with a deadline on the loop's clock. It reports false,
// without waiting, once the deadline has passed.
func (t *Task) ParkUntil(deadline time.Duration) bool {
	if t.loop.now >= deadline {
		return false
	}
	t.loop.SetTimer(&t.alarm, deadline-t.loop.now)
	t.Park()
	t.loop.StopTimer(&t.alarm)
	return true
}

func (t *Task) Sleep(d time.Duration) {
	for deadline := t.loop.now + d; t.ParkUntil(deadline); {
	}
}

// Wake makes t's Park return. Only t's loop may call it. A nil task is ignored.
func (t *Task) Wake() {
	if t != nil && !t.queued {
		t.queued = true
		t.loop.ready.push(t)
	}
}

// Each runs work for each index below n, side by side on tasks of t's loop, and waits for them all.
func (t *Task) Each(n int, work func(t *Task, i int)) {
	running := n
	for i := range n {
		t.loop.Go(JobFunc(func(other *Task) {
			defer func() {
				running--
				t.Wake()
			}()
			work(other, i)
		}))
	}
	for running > 0 {
		t.Park()
	}
}

// Offload runs fn on a goroutine and waits for it: for work that blocks or
// takes long enough to delay the loop. A panic in fn becomes the task's.
func (t *Task) Offload(fn func()) {
	var done bool
	var cause any
	returned := make(chan struct{})
	go func() {
		defer func() {
			cause = recover()
			close(returned)
			t.loop.Post(func() { done = true; t.Wake() })
		}()
		fn()
	}()
	// Even a stopping loop waits, since fn shares the job's variables.
	defer func() { <-returned }()
	for !done {
		t.Park()
	}
	if cause != nil {
		panic(cause)
	}
}

// Spawn is Go for any goroutine. The channel closes when the job has ended, or if the loop has stopped.
func (l *Loop) Spawn(job func(*Task)) <-chan struct{} {
	ended := make(chan struct{})
	if !l.Post(func() {
		l.Go(JobFunc(func(t *Task) {
			defer close(ended)
			job(t)
		}))
	}) {
		close(ended)
	}
	return ended
}

// A Signal lets tasks on any loop wait for something that others change. The zero value is ready.
type Signal struct {
	mu      sync.Mutex
	waiting map[*Task]struct{}
}

// Await waits until done reports true, which it asks again after each
// Broadcast. It reports false at the deadline, or if the task is interrupted.
func (s *Signal) Await(t *Task, deadline time.Duration, done func() bool) bool {
	s.mu.Lock()
	if s.waiting == nil {
		s.waiting = map[*Task]struct{}{}
	}
	s.waiting[t] = struct{}{}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, t)
	}()
	for !done() {
		if t.Interrupt != nil || !t.ParkUntil(deadline) {
			return false
		}
	}
	return true
}

// Broadcast wakes every waiting task. Any goroutine may call it.
func (s *Signal) Broadcast() { s.BroadcastFrom(nil) }

// BroadcastFrom is Broadcast for a caller that is running on a loop, whose own tasks it can wake more cheaply.
func (s *Signal) BroadcastFrom(own *Loop) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for t := range s.waiting {
		if t.loop == own {
			t.Wake()
		} else {
			t.loop.Post(t.Wake)
		}
	}
}
