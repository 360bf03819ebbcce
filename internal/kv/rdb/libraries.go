package rdb

import "encoding/binary"

// DumpLibraries returns the payload of FUNCTION DUMP.
func DumpLibraries(sources []string) (payload []byte) {
	for _, source := range sources {
		payload = appendString(append(payload, opFunction), []byte(source))
	}
	return seal(payload)
}

// RestoreLibraries reads the payload of FUNCTION DUMP.
func RestoreLibraries(payload []byte) (sources []string, err error) {
	end := len(payload) - 2 - checksumSize
	if end < 0 || !isKnown(int(binary.LittleEndian.Uint16(payload[end:]))) ||
		checksum(0, payload[:end+2]) != binary.LittleEndian.Uint64(payload[end+2:]) {
		return nil, ErrChecksum
	}
	d := &decoder{window: payload[:end], allowance: maxExpansion}
	for d.err == nil && d.left() > 0 {
		d.require(d.byte() == opFunction)
		sources = append(sources, string(d.string()))
	}
	return sources, d.err
}
