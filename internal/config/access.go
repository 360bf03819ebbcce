package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

const maxBlockedStatement = 16 << 10

// ParseClientRange returns an item of allow in its usual spelling.
func ParseClientRange(text string) (string, error) {
	prefix := ClientRange(text)
	switch {
	case !prefix.IsValid():
		return "", errors.New("is not an IP address or a CIDR block such as 10.0.0.0/8")
	case prefix.IsSingleIP():
		return prefix.Addr().String(), nil
	}
	return prefix.String(), nil
}

// ClientRange returns the addresses that an item of allow stands for.
func ClientRange(text string) netip.Prefix {
	const mappedBits = 96 // before the IPv4 address in ::ffff:10.0.0.1
	prefix, _ := netip.ParsePrefix(text)
	if address, err := netip.ParseAddr(text); err == nil {
		prefix = netip.PrefixFrom(address, address.BitLen())
	}
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
	}
	return prefix.Masked()
}

// ParseBlockedStatement checks an item of block.
func ParseBlockedStatement(sql string) (string, error) {
	if len(sql) > maxBlockedStatement {
		return "", fmt.Errorf("is longer than %s", formatSize(maxBlockedStatement))
	}
	_, rest := scan.Split([]byte(sql), blockMode)
	switch {
	case !utf8.ValidString(sql) || strings.ContainsFunc(sql, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }):
		return "", errors.New("has a character that cannot be printed")
	case isVersioned([]byte(sql)):
		return "", errors.New("has a /*! comment, which only some servers run; give the statement as yours reads it")
	case BlockedShape(sql) == "":
		return "", errors.New("is no statement")
	case BlockedShape(string(rest)) != "":
		return "", errors.New("is more than one statement; give each by itself")
	}
	return sql, nil
}

// isVersioned reports whether sql has a comment that a server may run as code.
func isVersioned(sql []byte) bool {
	l := scan.NewLexer(sql, scan.Mode{MariaDB: true, Version: blockMode.Version})
	for t := l.NextRaw(); t.Kind != scan.End; t = l.NextRaw() {
		if text := string(t.In(sql)); strings.HasPrefix(text, "/*!") || strings.HasPrefix(text, "/*M!") {
			return true
		}
	}
	return false
}

// blockMode is how an item of block is read: as the newest server would by default.
var blockMode = scan.Mode{Version: 999999}

// BlockedShape returns the shape that an item of block stands for.
func BlockedShape(sql string) string { return string(scan.AppendDigest(nil, []byte(sql), blockMode)) }
