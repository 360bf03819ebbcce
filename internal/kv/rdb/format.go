// Package rdb reads and writes Redis's snapshot files, and the payloads of DUMP and RESTORE.
//
// It writes Redis 7.2's version of the format, and reads the compact encodings of older and newer versions too. A payload comes
// from a client, so every length is checked against the bytes that remain before anything is allocated.
package rdb

import (
	"errors"
	"hash/crc64"
)

const (
	// version is Redis 7.2's, the last that Redis and Valkey share.
	version       = 11
	oldestVersion = 5 // the first with a checksum
	newestVersion = 12
	valkeyVersion = 80

	magicSize    = 9
	checksumSize = 8
	maxString    = 512 << 20
)

// The types of value.
const (
	typeString          = 0
	typeList            = 1
	typeSet             = 2
	typeSortedSetText   = 3
	typeHash            = 4
	typeSortedSet       = 5
	typeOldModule       = 6
	typeModule          = 7
	typeListZiplist     = 10
	typeIntset          = 11
	typeSortedZiplist   = 12
	typeHashZiplist     = 13
	typeQuicklist       = 14
	typeStream1         = 15
	typeHashListpack    = 16
	typeSortedListpack  = 17
	typeQuicklist2      = 18
	typeStream2         = 19
	typeSetListpack     = 20
	typeStream3         = 21
	typeFirstHashExpiry = 22
	typeLastHashExpiry  = 25
)

// The opcodes, which can appear in a file in place of a type.
const (
	opSlotInfo = 244 + iota
	opFunction
	opOldFunction
	opModuleAux
	opIdle
	opFrequency
	opAux
	opResize
	opExpiryMillis
	opExpirySeconds
	opSelect
	opEnd
)

// The first byte of a length, or of a string in a special form.
const (
	length14   = 0x40
	length32   = 0x80
	length64   = 0x81
	stringInt8 = 0xC0 // and then 16 and 32 bits
	stringLZF  = 0xC3
)

// Errors that RESTORE tells apart.
var (
	ErrChecksum    = errors.New("the version or the checksum is wrong")
	ErrTooLarge    = errors.New("a value is too large once it is expanded")
	ErrUnsupported = errors.New("not supported")
)

var (
	errShort     = errors.New("the data ends too soon")
	errMalformed = errors.New("a value is malformed")
	errRepeated  = errors.New("a member or a field is repeated")
)

func isKnown(v int) bool { return v <= newestVersion || v == valkeyVersion }

var crcTable = crc64.MakeTable(0x95AC9329AC4BC9B5)

// checksum undoes the inversions of Go's CRC, which Redis's lacks.
func checksum(sum uint64, data []byte) uint64 { return ^crc64.Update(^sum, crcTable, data) }
