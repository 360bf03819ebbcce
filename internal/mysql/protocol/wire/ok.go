package wire

// An OK ends a successful statement, with or without rows before it.
type OK struct {
	AffectedRows uint64
	InsertID     uint64
	Status       Status
	Warnings     uint16
	Info         []byte
	Changes      []byte // the session tracker's items; see NextChange
}

// ParseOK decodes an OK from a connection with CapSessionTrack and CapDeprecateEOF.
func ParseOK(payload []byte) (OK, error) {
	r := NewReader(payload)
	if r.Byte() == MarkEnd && len(payload) == 5 { // servers still send a few old EOFs
		return OK{Warnings: r.Uint16(), Status: Status(r.Uint16())}, nil
	}
	ok := OK{AffectedRows: r.Length(), InsertID: r.Length(), Status: Status(r.Uint16()), Warnings: r.Uint16()}
	if r.Len() > 0 {
		ok.Info = r.Counted()
	}
	if r.Len() > 0 && ok.Status.Has(StatusStateChanged) {
		ok.Changes = r.Counted()
	}
	return ok, r.Err()
}

// Append encodes ok for a client with caps. mark is MarkOK, or MarkEnd after rows.
func (ok *OK) Append(dst []byte, mark byte, caps Capability) []byte {
	status := ok.Status &^ StatusStateChanged
	if mark == MarkEnd && !caps.Has(CapDeprecateEOF) {
		return appendUint16(appendUint16(append(dst, MarkEnd), ok.Warnings), uint16(status))
	}
	tracked := len(ok.Changes) > 0 && caps.Has(CapSessionTrack)
	if tracked {
		status |= StatusStateChanged
	}
	dst = AppendLength(AppendLength(append(dst, mark), ok.AffectedRows), ok.InsertID)
	dst = appendUint16(appendUint16(dst, uint16(status)), ok.Warnings)
	if len(ok.Info) > 0 || tracked {
		dst = AppendCounted(dst, ok.Info)
	}
	if tracked {
		dst = AppendCounted(dst, ok.Changes)
	}
	return dst
}

// ChangeKind is the type of a session tracker's item.
type ChangeKind byte

// The tracker's items that Carpool reads.
const (
	ChangeSchema ChangeKind = 1
	ChangeState  ChangeKind = 2
)

// AppendSchemaChange encodes the tracker's item for a new current database.
func AppendSchemaChange(dst []byte, name string) []byte {
	return AppendCounted(append(dst, byte(ChangeSchema)), AppendCounted(nil, name))
}

// NextChange splits the first item from an OK's Changes.
func NextChange(changes []byte) (kind ChangeKind, data, rest []byte) {
	r := NewReader(changes)
	return ChangeKind(r.Byte()), r.Counted(), r.Rest()
}
