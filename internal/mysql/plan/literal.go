package plan

import (
	"bytes"
	"encoding/hex"
	"fmt"

	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// appendParam writes a parameter as a literal.
func (a *Args) appendParam(dst []byte, p wire.Param) []byte {
	switch v := a.paramValue(p); {
	case v.Kind == shard.String:
		return a.Mode.AppendQuoted(dst, v.Data)
	case p.Type == wire.TypeTime && v.Kind != shard.Null:
		r := wire.NewReader(p.Value)
		sign := ""
		if r.Byte() == 1 {
			sign = "-"
		}
		return fmt.Appendf(dst, "'%s%d:%02d:%02d.%06d'", sign, r.Uint32()*24+uint32(r.Byte()), r.Byte(), r.Byte(), r.Uint32())
	default:
		return AppendLiteral(dst, v)
	}
}

// AppendLiteral writes a value as SQL. A String must be UTF-8. A value of unknown kind becomes the name of a column
// that does not exist, so that the server's error explains the problem.
func AppendLiteral(dst []byte, v shard.Value) []byte {
	switch v.Kind {
	case shard.Null:
		return append(dst, "NULL"...)
	case shard.Number, shard.Float:
		// A DECIMAL parameter is the client's own text, and must not reach the server as SQL unless it is a number.
		for _, c := range v.Data {
			if (c < '0' || c > '9') && c != '.' && c != '-' && c != '+' && c != 'e' && c != 'E' {
				return appendHex(dst, "_binary X'", v.Data)
			}
		}
		dst = append(append(dst, ' '), v.Data...)
		if v.Kind == shard.Float && !bytes.ContainsAny(v.Data, "eE") {
			dst = append(dst, "e0"...)
		}
		return dst
	case shard.String:
		return appendHex(dst, "_utf8mb4 X'", v.Data)
	case shard.Binary:
		return appendHex(dst, "_binary X'", v.Data)
	}
	return append(dst, "carpool.`a parameter of this type cannot be used across shards`"...)
}

func appendHex(dst []byte, opening string, data []byte) []byte {
	return append(hex.AppendEncode(append(dst, opening...), data), '\'')
}

func appendDate(dst []byte, p wire.Param) []byte {
	r := wire.NewReader(p.Value)
	dst = fmt.Appendf(dst, "%04d-%02d-%02d", r.Uint16(), r.Byte(), r.Byte())
	if p.Type == wire.TypeDate {
		return dst
	}
	dst = fmt.Appendf(dst, " %02d:%02d:%02d", r.Byte(), r.Byte(), r.Byte())
	if r.Len() > 0 {
		dst = fmt.Appendf(dst, ".%06d", r.Uint32())
	}
	return dst
}
