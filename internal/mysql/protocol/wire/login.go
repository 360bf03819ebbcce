package wire

import (
	"bytes"
	"math"
)

const (
	// MaxLogin bounds each packet of a login.
	MaxLogin = 64 << 10
	// loginHeadSize is the fixed part of a login, which alone is a request for TLS.
	loginHeadSize = 32
)

// A Login is the client's answer to the greeting, or the body of COM_CHANGE_USER.
type Login struct {
	Capabilities Capability
	Collation    uint16
	User         string
	Auth         []byte
	Database     string
	Plugin       string
}

// AppendTLSRequest encodes the packet that precedes a TLS handshake.
func (l *Login) AppendTLSRequest(dst []byte) []byte {
	const maxMessage = 1 << 30
	dst = appendUint32(dst, uint32(l.Capabilities))
	var collation byte // 0 asks for the server's default, if the client's does not fit a byte
	if l.Collation <= math.MaxUint8 {
		collation = byte(l.Collation)
	}
	dst = append(appendUint32(dst, maxMessage), collation)
	dst = append(dst, make([]byte, 19)...)
	return appendUint32(dst, uint32(l.Capabilities>>32))
}

// IsTLSRequest reports whether the client's first packet asks for TLS.
func IsTLSRequest(payload []byte) bool {
	r := NewReader(payload)
	return len(payload) == loginHeadSize && Capability(r.Uint32()).Has(CapTLS)
}

func (l *Login) Append(dst []byte) []byte {
	dst = appendTerminated(l.AppendTLSRequest(dst), l.User)
	dst = AppendCounted(dst, l.Auth)
	if l.Capabilities.Has(CapConnectWithDB) {
		dst = appendTerminated(dst, l.Database)
	}
	return appendTerminated(dst, l.Plugin)
}

// ParseLogin decodes a login. The result does not point into payload.
func ParseLogin(payload []byte) (Login, error) {
	r := NewReader(payload)
	l := Login{Capabilities: Capability(r.Uint32())}
	if !l.Capabilities.Has(CapProtocol41 | CapSecureConnection) {
		return l, ErrMalformed
	}
	r.Uint32()
	l.Collation = uint16(r.Byte())
	r.Bytes(19)
	extensions := r.Uint32()
	if !l.Capabilities.Has(CapMySQL) {
		l.Capabilities |= Capability(extensions) << 32
	}
	l.User = string(r.terminated())
	if l.Capabilities.Has(CapLongAuthData) {
		l.Auth = bytes.Clone(r.Counted())
	} else {
		l.Auth = bytes.Clone(r.Bytes(int(r.Byte())))
	}
	if l.Capabilities.Has(CapConnectWithDB) {
		l.Database = string(r.terminated())
	}
	if l.Capabilities.Has(CapPluginAuth) {
		l.Plugin = string(r.terminated())
	}
	return l, r.Err()
}

// ParseChangeUser decodes the argument of COM_CHANGE_USER, which follows an earlier login.
func ParseChangeUser(argument []byte, earlier Login) (Login, error) {
	r := NewReader(argument)
	l := Login{Capabilities: earlier.Capabilities, Collation: earlier.Collation, User: string(r.terminated())}
	l.Auth = bytes.Clone(r.Bytes(int(r.Byte())))
	l.Database = string(r.terminated())
	if r.Len() > 0 {
		l.Collation = r.Uint16()
	}
	if l.Capabilities.Has(CapPluginAuth) {
		l.Plugin = string(r.terminated())
	}
	return l, r.Err()
}
