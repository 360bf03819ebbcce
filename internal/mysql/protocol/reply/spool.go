package reply

import (
	"cmp"
	"errors"
	"os"

	"github.com/carpooldb/carpool/internal/mysql/protocol/stream"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// spoolSegment is how many bytes of rows a Spool holds in memory, before it writes them to its file.
const spoolSegment = 256 << 10

// ErrTooManyRows is how a Spool declines a row past its MaxRows.
var ErrTooManyRows = errors.New("too many rows")

// A Spool is a RowSink that keeps a result of any size in a temporary file, and a small one in memory. It must be closed.
type Spool struct {
	Budget *Budget
	// MaxRows is 0 for no limit.
	MaxRows uint64
	// Header is nil until there has been a result with columns.
	Header *Header
	Count  uint64

	file     *os.File
	segments []int // the sizes of the file's parts, each of which holds whole rows
	size     int64
	tail     []byte // the rows after those
	charged  int
}

// Begin keeps the header, which its producer must not reuse.
func (s *Spool) Begin(header *Header) error {
	s.Header = header
	return nil
}

// Row keeps a row. While it waits for the disk, other tasks may add theirs.
func (s *Spool) Row(t *netloop.Task, _ int, row []byte) error {
	if s.Count == s.MaxRows && s.MaxRows > 0 {
		return ErrTooManyRows
	}
	if err := s.Budget.spool(len(row)); err != nil {
		return err
	}
	// The tail doubles as it grows, and reading the rows back takes as much again.
	if needed := 4 * (len(s.tail) + len(row)); needed > s.charged {
		if err := s.Budget.Charge(needed - s.charged); err != nil {
			return err
		}
		s.charged = needed
	}
	s.Count++
	s.tail = wire.AppendCounted(s.tail, row)
	if len(s.tail) < spoolSegment {
		return nil
	}
	return s.spill(t)
}

func (s *Spool) spill(t *netloop.Task) (err error) {
	if s.file == nil {
		s.file, err = stream.TemporaryFile()
		if err != nil {
			return err
		}
	}
	segment, offset := s.tail, s.size
	s.tail = nil
	s.size += int64(len(segment))
	s.segments = append(s.segments, len(segment))
	t.Offload(func() { _, err = s.file.WriteAt(segment, offset) })
	return err
}

// Each visits the rows in the order in which they came. visit may keep them.
func (s *Spool) Each(t *netloop.Task, visit func(row []byte) error) (err error) {
	offset := int64(0)
	for _, size := range s.segments {
		segment := make([]byte, size)
		t.Offload(func() { _, err = s.file.ReadAt(segment, offset) })
		if err = cmp.Or(err, t.Interrupt); err != nil {
			return err
		}
		if err := eachCounted(segment, visit); err != nil {
			return err
		}
		offset += int64(size)
	}
	return eachCounted(s.tail, visit)
}

// WriteTo passes the result on, if there is one.
func (s *Spool) WriteTo(t *netloop.Task, sink RowSink) error {
	if s.Header == nil {
		return nil
	}
	err := sink.Begin(s.Header)
	if err == nil {
		err = s.Each(t, func(row []byte) error { return sink.Row(t, 0, row) })
	}
	return UnlessEnough(err)
}

func eachCounted(segment []byte, visit func(row []byte) error) error {
	for rows := wire.NewReader(segment); rows.Len() > 0; {
		if err := visit(rows.Counted()); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the disk.
func (s *Spool) Close() {
	if s.file != nil {
		go s.file.Close() // which can take long for a large one
	}
}
