package plan

import (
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
		sign := map[bool]string{true: "-"}[r.Byte() == 1]
		return fmt.Appendf(dst, "'%s%d:%02d:%02d.%06d'", sign, r.Uint32()*24+uint32(r.Byte()), r.Byte(), r.Byte(), r.Uint32())
	default:
		return AppendLiteral(dst, v)
	}
}

// AppendLiteral writes a value. A String must be UTF-8. What cannot be written becomes an error for the server to find.
func AppendLiteral(dst []byte, v shard.Value) []byte {
	switch v.Kind {
	case shard.Null:
		return append(dst, "NULL"...)
	case shard.Number, shard.Float:
		exponent := false
		for _, c := range v.Data {
			if exponent = exponent || c|0x20 == 'e'; (c < '0' || c > '9') && c != '.' && c != '-' && c != '+' && c|0x20 != 'e' {
				return AppendLiteral(dst, shard.Value{Kind: shard.Binary, Data: v.Data})
			}
		}
		if dst = append(append(dst, ' '), v.Data...); v.Kind == shard.Float && !exponent {
			dst = append(dst, "e0"...)
		}
		return dst
	case shard.String:
		return append(hex.AppendEncode(append(dst, "_utf8mb4 X'"...), v.Data), '\'')
	case shard.Binary:
		return append(hex.AppendEncode(append(dst, "_binary X'"...), v.Data), '\'')
	}
	return append(dst, "carpool.`a parameter of this type cannot be used across shards`"...)
}

func appendDate(dst []byte, p wire.Param) []byte {
	r := wire.NewReader(p.Value)
	if dst = fmt.Appendf(dst, "%04d-%02d-%02d", r.Uint16(), r.Byte(), r.Byte()); p.Type == wire.TypeDate {
		return dst
	}
	if dst = fmt.Appendf(dst, " %02d:%02d:%02d", r.Byte(), r.Byte(), r.Byte()); r.Len() > 0 {
		dst = fmt.Appendf(dst, ".%06d", r.Uint32())
	}
	return dst
}
