// Package querylog writes statements as lines of JSON. A bounded queue feeds one writing goroutine, so no statement
// waits for the disk: when the queue is full, lines are dropped and counted.
package querylog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync/atomic"
	"time"
)

const (
	// MaxText is how much of a statement is logged.
	MaxText      = 4096
	maxQueued    = 4096
	batchBytes   = 64 << 10
	closeTimeout = time.Second
)

// A statement with one of these may hold a credential, so only its shape is logged.
var mayHoldSecret = regexp.MustCompile(`(?i)identified|passw|secret|token|crypt|(en|de)code|sha\d*\s*\(|md5|://`)

// MayHoldSecret reports whether a statement's text may hold a credential.
func MayHoldSecret(sql string) bool { return mayHoldSecret.MatchString(sql) }

// A Line is one statement that has ended.
type Line struct {
	Time     time.Time `json:"time"`
	Message  string    `json:"msg"`
	Duration float64   `json:"duration_ms"`
	Session  uint32    `json:"session"`
	User     string    `json:"user"`
	Client   string    `json:"client"`
	Database string    `json:"database"`
	Rows     uint64    `json:"rows"`
	Shards   int       `json:"shards"`
	Merged   bool      `json:"merged"`
	Error    uint16    `json:"error,omitempty"`
	Shape    string    `json:"shape"`
	SQL      string    `json:"sql,omitempty"`
	// Dropped counts the lines that were lost since the one before.
	Dropped uint64 `json:"dropped,omitempty"`
}

// A Log is safe for any goroutine.
type Log struct {
	file       atomic.Pointer[os.File]
	queue      chan *Line
	dropped    atomic.Uint64
	stop, done chan struct{}
}

// Open returns the file to append to, which is standard error without a path.
func Open(path string) (*os.File, error) {
	if path == "" {
		return os.Stderr, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("mysql.query_log.file: %w", err)
	}
	return file, nil
}

// Probe returns the error that Open would, and leaves no new file behind.
func Probe(path string) error {
	_, absent := os.Lstat(path)
	file, err := Open(path)
	if err != nil {
		return err
	}
	Discard(file)
	if absent != nil && path != "" {
		return os.Remove(path)
	}
	return nil
}

// Discard closes a file from Open.
func Discard(file *os.File) {
	if file != os.Stderr {
		_ = file.Close()
	}
}

// Start writes to file until Close.
func Start(file *os.File) *Log {
	l := &Log{queue: make(chan *Line, maxQueued), stop: make(chan struct{}), done: make(chan struct{})}
	l.file.Store(file)
	go l.run()
	return l
}

// Switch closes the current file, and continues in the given one.
func (l *Log) Switch(file *os.File) { Discard(l.file.Swap(file)) }

// Close writes what is queued, but waits no longer than closeTimeout for that.
func (l *Log) Close() {
	close(l.stop)
	select {
	case <-l.done:
	case <-time.After(closeTimeout):
	}
	Discard(l.file.Load())
}

// Add queues the line that build makes, if there is room.
func (l *Log) Add(build func() *Line) {
	if len(l.queue) < cap(l.queue) {
		select {
		case l.queue <- build():
			return
		default:
		}
	}
	l.dropped.Add(1)
}

// Dropped counts the lines that found the queue full, or could not be written.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

func (l *Log) run() {
	defer close(l.done)
	var batch bytes.Buffer
	encoder := json.NewEncoder(&batch)
	encoder.SetEscapeHTML(false)
	var lines, reported uint64
	for {
		select {
		case line := <-l.queue:
			if MayHoldSecret(line.SQL) {
				line.SQL = ""
			}
			line.Dropped = l.Dropped() - reported
			reported += line.Dropped
			_ = encoder.Encode(line) // none of its types can fail
			lines++
			if len(l.queue) == 0 || batch.Len() >= batchBytes {
				l.write(batch.Bytes(), lines)
				batch.Reset()
				lines = 0
			}
		case <-l.stop:
			if len(l.queue) == 0 {
				return
			}
		}
	}
}

// followRotation opens a new file if the old one has been moved away. If it cannot, the old one stays in use.
func (l *Log) followRotation() {
	file := l.file.Load()
	open, err := file.Stat()
	if file == os.Stderr || err != nil || !open.Mode().IsRegular() {
		return
	}
	if named, err := os.Stat(file.Name()); err == nil && os.SameFile(open, named) {
		return
	}
	fresh, err := Open(file.Name())
	switch {
	case err != nil:
	case l.file.CompareAndSwap(file, fresh):
		Discard(file)
	default:
		Discard(fresh)
	}
}

func (l *Log) write(batch []byte, lines uint64) {
	l.followRotation()
	_, err := l.file.Load().Write(batch)
	if errors.Is(err, os.ErrClosed) { // Switch has just replaced the file
		_, err = l.file.Load().Write(batch)
	}
	if err != nil {
		l.dropped.Add(lines)
	}
}
