package persist

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
)

// A log is a header followed by records. A record is the length of its body, the body's checksum, a checksum of those two, and
// the body. The second checksum keeps a damaged length from passing for a record that was cut short.
const (
	logMagic   = "carpool kv log "
	logHeader  = logMagic + "1\n"
	recordHead = 8 + 4 + 4
	// recordEnd is the last byte of every body, so that zeros at the end of the file never belong to a complete record.
	recordEnd  = '\n'
	sectorSize = 512
	readAhead  = 256 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errTorn    = errors.New("the record is incomplete")
)

// fillHead fills in a record's length and checksums.
func fillHead(record []byte) []byte {
	binary.LittleEndian.PutUint64(record, uint64(len(record)-recordHead))
	binary.LittleEndian.PutUint32(record[8:], crc32.Checksum(record[recordHead:], castagnoli))
	binary.LittleEndian.PutUint32(record[12:], crc32.Checksum(record[:12], castagnoli))
	return record
}

// A logReader reads a log of a known size.
type logReader struct {
	file io.ReaderAt
	size int64
	// offset is the end of the part that has been found valid.
	offset int64
}

func (r *logReader) replay(apply func(body []byte) error) error {
	in := bufio.NewReaderSize(io.NewSectionReader(r.file, 0, r.size), readAhead)
	var buffer []byte
	// read fills buffer with the next n bytes. end is where they end, counted from r.offset.
	read := func(n, end int64) (err error) {
		if end > r.size-r.offset {
			return errTorn
		}
		buffer = slices.Grow(buffer[:0], int(n))[:n]
		_, err = io.ReadFull(in, buffer)
		return err
	}
	headerSize := int64(len(logHeader))
	switch err := read(headerSize, headerSize); {
	case err != nil:
		return err
	case string(buffer) == logHeader:
	case strings.HasPrefix(string(buffer), logMagic):
		return errors.New("this release does not know the log's version")
	default:
		return r.damage(headerSize, "it is not a log")
	}
	for r.offset = headerSize; r.offset < r.size; {
		if err := read(recordHead, recordHead); err != nil {
			return err
		}
		if crc32.Checksum(buffer[:12], castagnoli) != binary.LittleEndian.Uint32(buffer[12:]) {
			return r.damage(recordHead, "the record's head is damaged")
		}
		length := int64(min(binary.LittleEndian.Uint64(buffer), uint64(r.size)))
		sum := binary.LittleEndian.Uint32(buffer[8:])
		if err := read(length, recordHead+length); err != nil {
			return err
		}
		if crc32.Checksum(buffer, castagnoli) != sum {
			return r.damage(recordHead+length, "the record is damaged")
		}
		if err := apply(bytes.TrimSuffix(buffer, []byte{recordEnd})); err != nil {
			return fmt.Errorf("the record cannot be replayed: %w", err)
		}
		r.offset += recordHead + length
	}
	return nil
}

// damage returns the error for n invalid bytes at r.offset. After a power cut a file may have grown without getting its data. So
// the bytes count as torn, not damaged, if there are only zeros from their last sector to the end of the file.
func (r *logReader) damage(n int64, what string) error {
	buffer := make([]byte, readAhead)
	for at := max((r.offset+n-1)&^(sectorSize-1), r.offset); at < r.size; at += readAhead {
		chunk := buffer[:min(readAhead, r.size-at)]
		if _, err := r.file.ReadAt(chunk, at); err != nil {
			return err
		}
		if bytes.Count(chunk, []byte{0}) < len(chunk) {
			return errors.New(what)
		}
	}
	return errTorn
}
