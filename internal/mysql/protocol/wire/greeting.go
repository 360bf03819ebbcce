package wire

import "bytes"

const protocolVersion = 10

// scrambleSize is the length of the challenge in a greeting.
const scrambleSize = 20

// A Greeting is the server's first packet.
type Greeting struct {
	Version      string
	ConnectionID uint32
	Scramble     []byte
	Capabilities Capability
	Collation    byte
	Status       Status
	Plugin       string
}

func (g *Greeting) Append(dst []byte) []byte {
	dst = appendTerminated(append(dst, protocolVersion), g.Version)
	dst = appendUint32(dst, g.ConnectionID)
	dst = appendTerminated(dst, g.Scramble[:8])
	dst = append(appendUint16(dst, uint16(g.Capabilities)), g.Collation)
	dst = appendUint16(dst, uint16(g.Status))
	dst = appendUint16(dst, uint16(g.Capabilities>>16))
	dst = append(dst, scrambleSize+1, 0, 0, 0, 0, 0, 0)
	dst = appendUint32(dst, uint32(g.Capabilities>>32))
	dst = appendTerminated(dst, g.Scramble[8:])
	return appendTerminated(dst, g.Plugin)
}

// ParseGreeting decodes a greeting. The result does not point into payload.
func ParseGreeting(payload []byte) (Greeting, error) {
	r := NewReader(payload)
	if r.Byte() != protocolVersion {
		return Greeting{}, ErrMalformed
	}
	g := Greeting{Version: string(r.terminated()), ConnectionID: r.Uint32(), Scramble: bytes.Clone(r.Bytes(8))}
	r.Byte()
	g.Capabilities = Capability(r.Uint16())
	g.Collation = r.Byte()
	g.Status = Status(r.Uint16())
	g.Capabilities |= Capability(r.Uint16()) << 16
	r.Bytes(7)
	extensions := r.Uint32()
	if !g.Capabilities.Has(CapMySQL) {
		g.Capabilities |= Capability(extensions) << 32
	}
	g.Scramble = append(g.Scramble, r.Bytes(scrambleSize-8)...)
	r.Byte()
	g.Plugin = string(r.terminated())
	return g, r.Err()
}
