package rdb

// maxLibraryBytes is the most source code that the server accepts for all libraries together.
const maxLibraryBytes = 64 << 20

// DumpLibraries returns the payload of FUNCTION DUMP.
func DumpLibraries(sources []string) (payload []byte) {
	for _, source := range sources {
		payload = appendString(append(payload, opFunction), []byte(source))
	}
	return appendTrailer(payload)
}

// RestoreLibraries reads the payload of FUNCTION DUMP.
func RestoreLibraries(payload []byte) (sources []string, err error) {
	d, err := openPayload(payload, maxLibraryBytes)
	if err != nil {
		return nil, err
	}
	for d.err == nil && d.left() > 0 {
		d.require(d.byte() == opFunction)
		sources = append(sources, string(d.string()))
	}
	return sources, d.err
}
