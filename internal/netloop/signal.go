package netloop

import (
	"sync"
	"time"
)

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
func (s *Signal) Broadcast() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for t := range s.waiting {
		t.loop.Post(t.Wake)
	}
}
