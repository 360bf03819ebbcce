package sqllog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"github.com/carpooldb/carpool/internal/textfile"
)

const (
	bufferSize = 64 << 10
	// maxLine leaves room for the fields that come before a statement on its line.
	maxLine = MaxStatement + 1024
)

// A line is valid until the next one is read.
type line struct {
	number int
	// text has no line ending. Of a line that is too long it holds the first maxLine bytes.
	text []byte
	// ended is false if the file stops within the line.
	ended bool
}

// A lineReader splits a log into lines, in bounded memory.
type lineReader struct {
	in *bufio.Reader
	// crlf is set if the file was saved with Windows's line endings. In other files, a CR belongs to its statement.
	crlf   bool
	number int
	offset int64
	buffer []byte
}

func newLineReader(file io.Reader) (*lineReader, error) {
	text, err := decompress(file)
	if err != nil {
		return nil, err
	}
	in := bufio.NewReaderSize(textfile.NewReader(text), bufferSize)
	start, err := in.Peek(bufferSize)
	if err != nil && !isEnd(err) {
		return nil, err
	}
	endings := bytes.Count(start, []byte("\n"))
	return &lineReader{in: in, crlf: endings > 0 && endings == bytes.Count(start, []byte("\r\n"))}, nil
}

func decompress(file io.Reader) (io.Reader, error) {
	in := bufio.NewReader(file)
	magic, err := in.Peek(2)
	if err != nil && !isEnd(err) {
		return nil, err
	}
	if string(magic) == "\x1f\x8b" {
		return gzip.NewReader(in)
	}
	return in, nil
}

// isEnd also accepts a compressed file that stops early, which is one more way for a log to be cut.
func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// next returns io.EOF after the last line.
func (r *lineReader) next() (line, error) {
	r.buffer = r.buffer[:0]
	err := bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) {
		var piece []byte
		piece, err = r.in.ReadSlice('\n')
		r.offset += int64(len(piece))
		r.buffer = appendUpTo(r.buffer, piece, maxLine)
	}
	if err != nil && !isEnd(err) {
		return line{}, err
	}
	if len(r.buffer) == 0 {
		return line{}, io.EOF
	}
	r.number++
	text := bytes.TrimSuffix(r.buffer, []byte("\n"))
	if r.crlf {
		text = bytes.TrimSuffix(text, []byte("\r"))
	}
	return line{number: r.number, text: text, ended: err == nil}, nil
}

// appendUpTo appends as much of more as keeps dst within limit.
func appendUpTo(dst, more []byte, limit int) []byte {
	return append(dst, more[:min(len(more), limit-len(dst))]...)
}

// A statementText collects the lines of one statement. The zero value is empty.
type statementText struct {
	text  []byte
	lines int
	// ended is false if the file stops within the latest line.
	ended bool
}

func (s *statementText) add(text []byte, ended bool) {
	// One byte past the limit is kept, to show that the statement is too long.
	if s.lines > 0 {
		s.text = appendUpTo(s.text, []byte("\n"), MaxStatement+1)
	}
	s.text = appendUpTo(s.text, text, MaxStatement+1)
	s.lines++
	s.ended = ended
}

func (s *statementText) tooLong() bool { return len(s.text) > MaxStatement }
