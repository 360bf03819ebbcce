package sink

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// appendField takes valid JSON, whose numbers are also SQL's.
func appendField(dst []byte, source source, value json.RawMessage) []byte {
	text, isNumber := string(value), value[0] == '-' || value[0] >= '0' && value[0] <= '9'
	switch {
	case text == "null":
		return append(dst, "NULL"...)
	case source == fromJSONField:
	case source == fromNumberField && isNumber:
		return append(dst, value...)
	case source == fromNumberField && (text == "true" || text == "false"):
		return append(dst, map[string]byte{"true": '1', "false": '0'}[text])
	case value[0] == '"':
		if text = text[1 : len(text)-1]; bytes.IndexByte(value, '\\') >= 0 {
			_ = json.Unmarshal(value, &text) // it is a valid string
		}
	}
	if source == fromTimeField || source == fromDateField {
		at, ok := parseTime(text, isNumber)
		if ok && source == fromDateField { // the day where it was written
			return at.AppendFormat(dst, "'2006-01-02'")
		} else if ok {
			return appendTime(dst, at)
		}
	}
	return append(dst, scan.QuoteText(text)...)
}

// parseTime reads a time with an offset, and leaves any other text to the server.
func parseTime(text string, isNumber bool) (time.Time, bool) {
	if isNumber {
		return parseUnixTime(text)
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, offset := range []string{"Z07:00", "Z0700", "Z07"} {
		if at, err := time.Parse("2006-01-02T15:04:05"+offset, text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// parseUnixTime takes the largest unit, from seconds to nanoseconds, that gives a year before 5138.
func parseUnixTime(text string) (time.Time, bool) {
	const mostSeconds = 1e11
	n, err := strconv.ParseFloat(text, 64)
	for perUnit := 1e6; err == nil && perUnit >= 1e-3; perUnit /= 1000 {
		if math.Abs(n)*perUnit < mostSeconds*1e6 {
			return time.UnixMicro(int64(math.Round(n * perUnit))).UTC(), true
		}
	}
	return time.Time{}, false
}

func appendBytes(dst, data []byte) []byte {
	return append(hex.AppendEncode(append(dst, "X'"...), data), '\'')
}

func appendTime(dst []byte, at time.Time) []byte {
	return at.UTC().AppendFormat(dst, "'2006-01-02 15:04:05.000000'")
}
