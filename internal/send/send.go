// Package send sends lines of text as events.
package send

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/textfile"
)

const (
	reportInterval = time.Second
	maxNamedLines  = 20
	utf8MarkStart  = 0xEF // the first byte of UTF-8's byte-order mark; UTF-16's begin with higher ones
)

// Options say where lines go. Client.MaxSize must be set.
type Options struct {
	Address string
	Client  frame.Options
	// Patience is how long events may wait with none acknowledged.
	Patience time.Duration
	Progress io.Writer
}

// A Tally counts the lines that were not blank. Those neither stored nor rejected have an unknown outcome.
type Tally struct{ Read, Stored, Rejected int }

func (t Tally) waiting() int { return t.Read - t.Stored - t.Rejected }

func (t Tally) String() string {
	text := fmt.Sprintf("%d stored, %d rejected", t.Stored, t.Rejected)
	if t.waiting() > 0 {
		text += fmt.Sprintf(", %d unacknowledged", t.waiting())
	}
	return text
}

type sender struct {
	Options
	mu       sync.Mutex
	tally    Tally
	movedAt  time.Time // when an event was last settled, or the first after a lull was read
	lastFail error
}

// Lines sends each line of in, without its ending, and returns once all are settled. A rejected line is an error.
func Lines(ctx context.Context, in io.Reader, opts Options) (Tally, error) {
	s := &sender{Options: opts}
	s.Client.Timeout, s.Client.OnRetry = opts.Patience, s.noteRetry
	client, err := frame.Dial(ctx, s.Address, s.Client)
	if err != nil {
		return Tally{}, err
	}
	ended := make(chan error, 1)
	go func() { // a read of standard input cannot be interrupted
		err := s.sendAll(ctx, client, bufio.NewReader(in))
		if flushErr := client.Flush(ctx); err == nil {
			err = flushErr
		}
		ended <- err
	}()
	err = s.watch(ctx, ended)
	_ = client.Close() // the tally has what it abandons
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.tally.Rejected > 0 {
		err = fmt.Errorf("%d of %d lines were rejected", s.tally.Rejected, s.tally.Read)
	}
	return s.tally, err
}

func (s *sender) sendAll(ctx context.Context, client *frame.Client, in *bufio.Reader) error {
	// The decoder waits for three bytes, which would hold back a short first line. So it gets only input that may have a mark.
	if first, _ := in.Peek(1); len(first) == 1 && first[0] >= utf8MarkStart {
		in = bufio.NewReader(textfile.NewReader(in))
	}
	if err := checkText(in); err != nil {
		return err
	}
	var line []byte
	for number := 1; ; number++ {
		var readErr error
		if line, readErr = readLine(in, line[:0], s.Client.MaxSize); readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		if len(line) > 0 && line[0] == utf8MarkStart { // files that were concatenated have a mark each
			line, _ = textfile.Decode(line) // UTF-8 cannot fail
		}
		if len(bytes.TrimSpace(line)) > 0 || len(line) >= s.Client.MaxSize {
			s.noteRead()
			err := client.SendFunc(ctx, line, func(outcome error) { s.settle(number, outcome) })
			if errors.Is(err, frame.ErrTooLarge) {
				s.settle(number, err)
			} else if err != nil {
				return err
			}
		}
		if readErr != nil {
			return nil
		}
	}
}

// checkText looks only at what has arrived, for standard input may be slow.
func checkText(in *bufio.Reader) error {
	_, _ = in.Peek(1) // any error comes again with the first line
	switch head, _ := in.Peek(in.Buffered()); {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")), bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		return errors.New("the input is compressed; unpack it first")
	case bytes.Contains(bytes.TrimSuffix(head, []byte("\r")), []byte("\r")) && !bytes.Contains(head, []byte("\n")):
		return errors.New("the input's lines end in a carriage return alone; give them line feeds")
	}
	return nil
}

// readLine keeps no more of a line than shows that it is too long.
func readLine(in *bufio.Reader, line []byte, limit int) ([]byte, error) {
	for {
		part, err := in.ReadSlice('\n')
		if len(line) <= limit+len("\r\n") {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")), err
		}
	}
}

func (s *sender) noteRead() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tally.Read++; s.tally.waiting() == 1 {
		s.movedAt = time.Now()
	}
}

func (s *sender) noteRetry(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastFail = cause
}

func (s *sender) settle(line int, outcome error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	why := "rejected by the server, whose log says why"
	switch {
	case outcome == nil:
		s.tally.Stored++
	case errors.Is(outcome, frame.ErrTooLarge):
		why = fmt.Sprintf("longer than %d bytes (--max-frame)", s.Client.MaxSize-frame.SubmitOverhead)
		fallthrough
	case errors.Is(outcome, frame.ErrRejected):
		if s.tally.Rejected++; s.tally.Rejected <= maxNamedLines {
			fmt.Fprintf(s.Progress, "line %d: %s\n", line, why)
		}
	default:
		return
	}
	s.movedAt, s.lastFail = time.Now(), nil
}

// watch reports progress until the sending ends or stalls.
func (s *sender) watch(ctx context.Context, ended <-chan error) error {
	ticker := time.NewTicker(min(reportInterval, s.Patience))
	defer ticker.Stop()
	for reported := (Tally{}); ; {
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			return errors.New("interrupted")
		case <-ticker.C:
		}
		s.mu.Lock()
		tally, stalled, note, hint := s.tally, time.Since(s.movedAt) > s.Patience, "", ""
		if s.lastFail != nil {
			note = fmt.Sprintf("; retrying after: %v", s.lastFail)
		}
		if errors.Is(s.lastFail, io.EOF) {
			hint = "; a server hangs up like this if its max_frame is less than --max-frame and a line is too long for it"
		}
		if tally != reported || note != "" {
			fmt.Fprintf(s.Progress, "%v%s\n", tally, note)
		}
		s.mu.Unlock()
		if reported = tally; stalled && tally.waiting() > 0 {
			return fmt.Errorf("nothing was acknowledged for %v (--timeout)%s", s.Patience, hint)
		}
	}
}
