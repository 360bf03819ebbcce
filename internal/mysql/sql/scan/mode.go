package scan

import (
	"slices"
	"strings"
)

// A Mode holds all that changes how the server reads a statement.
type Mode struct {
	Version            int32 // 8.4.2 is 80402
	MariaDB            bool
	FoldsNames         bool // lower_case_table_names
	NoBackslashEscapes bool
	ANSIQuotes         bool
	PipesAsConcat      bool
	// Unusual is set by modes that change the grammar or the meaning of
	// literals further. Such statements are passed on, and never rewritten.
	Unusual bool
	Charset Charset
	// Converts is set when literals change from the client's character set to the connection's.
	Converts bool
}

// A Charset is a family of client character sets that read alike.
type Charset uint8

// In the last three, a character's second byte can look like a quote or a backslash.
const (
	UTF8MB4 Charset = iota
	utf8mb3
	otherCharset
	gbk // and GB18030
	big5
	shiftJIS
)

var charsets = map[string]Charset{
	"utf8mb4": UTF8MB4, "utf8mb3": utf8mb3, "utf8": utf8mb3,
	"gbk": gbk, "gb18030": gbk, "big5": big5, "sjis": shiftJIS, "cp932": shiftJIS,
}

// With returns m for a session with the given sql_mode, character_set_client and collation_connection.
func (m Mode) With(sqlMode, charset, collation string) Mode {
	m.Converts = collation != charset && !strings.HasPrefix(collation, charset+"_")
	flags := strings.Split(sqlMode, ",")
	has := func(flag string) bool { return slices.Contains(flags, flag) }
	m.NoBackslashEscapes = has("NO_BACKSLASH_ESCAPES")
	m.ANSIQuotes = has("ANSI_QUOTES")
	m.PipesAsConcat = has("PIPES_AS_CONCAT")
	m.Unusual = has("ORACLE") || has("MSSQL") || has("HIGH_NOT_PRECEDENCE") || has("EMPTY_STRING_IS_NULL")
	m.Charset = otherCharset
	if family, ok := charsets[charset]; ok {
		m.Charset = family
	}
	return m
}

// IsUTF8 reports whether names in statements are spelled as the server stores them.
func (c Charset) IsUTF8() bool { return c <= utf8mb3 }

// width is the length of the character at the start of b, where that matters to the tokenizer.
func (c Charset) width(b []byte) int {
	if c < gbk || len(b) < 2 || b[0] < 0x81 {
		return 1
	}
	lead, trail := b[0], b[1]
	low := trail >= 0x40 && trail <= 0x7E
	var pair bool
	switch c {
	case gbk:
		pair = lead <= 0xFE && (low || trail >= 0x80 && trail <= 0xFE)
	case big5:
		pair = lead >= 0xA1 && lead <= 0xF9 && (low || trail >= 0xA1 && trail <= 0xFE)
	default:
		pair = (lead <= 0x9F || lead >= 0xE0 && lead <= 0xFC) && (low || trail >= 0x80 && trail <= 0xFC)
	}
	if pair {
		return 2
	}
	return 1
}

// runs reports whether the server executes a comment marked with version.
func (m Mode) runs(version int32, mariaDBOnly bool) bool {
	const firstMySQLOnly, lastMySQLOnly = 50700, 99999
	if m.MariaDB && !mariaDBOnly && version >= firstMySQLOnly && version <= lastMySQLOnly {
		return false
	}
	return version <= m.Version
}
