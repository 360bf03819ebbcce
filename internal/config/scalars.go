package config

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// parse reads a single value of the same Go type as like. Its error completes a sentence that begins with the value.
func (k key) parse(text string, like any, dir string) (any, error) {
	switch k.tag.Get("type") {
	case "listener":
		return ParseListenAddress(text)
	case "server":
		return ParseServerAddress(text)
	case "clients":
		return ParseClientRange(text)
	case "statement":
		return ParseBlockedStatement(text)
	case "weight":
		return ParseWeight(text)
	case "table":
		return text, checkTableName(text)
	case "periods":
		return parsePeriods(text)
	case "zone":
		return ParseTimeZone(text)
	case "path":
		return parsePath(text, dir)
	case "size":
		return parseWithin(text, k.tag.Get("range"), parseSize)
	}
	switch like.(type) {
	case bool:
		return parseBool(text)
	case int:
		return parseInteger(text, k.tag.Get("range"))
	case time.Duration:
		return parseWithin(text, k.tag.Get("range"), parseDuration)
	}
	if enum, ok := k.tag.Lookup("enum"); ok {
		return parseEnum(text, strings.Split(enum, ","))
	}
	if limit, err := strconv.Atoi(k.tag.Get("maxlen")); err == nil {
		return text, checkName(text, limit)
	}
	return text, nil
}

const hiddenSecret = "<hidden>"

var shortUnits = strings.NewReplacer("h0m0s", "h", "m0s", "m", "µ", "u") // 1h instead of 1h0m0s

func (k key) formatScalar(value reflect.Value) string {
	switch {
	case k.is("secret") && !value.IsZero():
		return YAMLString(hiddenSecret)
	case k.is("size"):
		return formatSize(int(value.Int()))
	case value.Kind() == reflect.String, k.is("periods"):
		return YAMLString(fmt.Sprint(value))
	case value.Type() == reflect.TypeFor[time.Duration]():
		return shortUnits.Replace(fmt.Sprint(value))
	}
	return fmt.Sprint(value)
}

// parseWithin takes limits such as "1ms to 1h".
func parseWithin[V int | time.Duration](text, limits string, parse func(string) (V, error)) (V, error) {
	leastText, mostText, _ := strings.Cut(limits, " to ")
	least, leastErr := parse(leastText)
	most, mostErr := parse(mostText)
	value, err := parse(text)
	if err == nil && (value < least || value > most) {
		err = errors.New("is outside " + limits)
	}
	return value, errors.Join(leastErr, mostErr, err)
}

func parseInteger(text, limits string) (int, error) {
	n, err := parseWithin(text, limits, strconv.Atoi)
	if err != nil {
		return 0, errors.New("is not a whole number from " + limits)
	}
	return n, nil
}

func ParseWeight(text string) (int, error) { return parseInteger(text, "0 to 1000000") }

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("is neither true nor false")
}

// K, M and G are binary, as in my.cnf. KB, MB and GB are refused, because they could be decimal.
var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:B?|([KMG])(?:IB)?)$`)

func parseSize(text string) (int, error) {
	match := sizeSyntax.FindStringSubmatch(strings.ToUpper(text))
	if match == nil {
		return 0, errors.New("is not a size such as 64MiB; the units are B, KiB, MiB and GiB")
	}
	number, _ := strconv.ParseFloat(match[1], 64) // too many digits give infinity
	unit := map[string]float64{"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}[match[2]]
	return int(min(number*unit, math.MaxInt/2)), nil
}

func formatSize(n int) string {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, unit = n/1024, larger
	}
	return strconv.Itoa(n) + unit
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil {
		return 0, errors.New("is not a duration such as 10s; the units are us, ms, s, m and h")
	}
	return d, nil
}

func parseEnum(text string, words []string) (string, error) {
	if word := strings.ToLower(text); slices.Contains(words, word) {
		return word, nil
	}
	return "", errors.New("is not one of: " + strings.Join(words, ", "))
}

func parsePath(path, dir string) (string, error) {
	switch {
	case strings.ContainsAny(path, "\n\x00"):
		return "", errors.New("is not the path of a file")
	case path == "" || dir == "" || filepath.IsAbs(path):
		return path, nil
	}
	return filepath.Join(dir, path), nil
}

func checkName(name string, limit int) error {
	switch {
	case name == "":
		return errors.New("is empty")
	case utf8.RuneCountInString(name) > limit:
		return fmt.Errorf("is longer than %d characters", limit)
	case strings.Contains(name, "`"):
		return errors.New("has a backtick; write the name without quoting it")
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("has a character that cannot be printed")
	}
	return nil
}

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
