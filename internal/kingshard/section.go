package kingshard

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

// A section is a group of keys in kingshard's file.
type section struct {
	*config.Value
	im *importer
}

// section checks v's keys against those that are known there.
func (im *importer) section(v *config.Value, known ...string) section {
	if len(v.Entries) == 0 && !v.IsEmpty() {
		im.fail(v.Line, "expected keys, such as %q, each followed by a colon and a space", known[0])
	}
	lines := map[string]int{}
	for _, e := range v.Entries {
		switch first, repeated := lines[e.Key]; {
		case repeated:
			im.fail(e.Line, "duplicate key %q; the first is on line %d", e.Key, first)
		case slices.Contains(known, e.Key):
			lines[e.Key] = e.Line
		case e.Value.IsEmpty() && (e.Line == lines["password"] || e.Line == lines["web_password"]):
			// In {password: a,b} the b is read as a key, and a note would show it.
			im.fail(e.Line, "a key without a value (a password with a comma needs 'single quotes')")
		default:
			im.unknownKeys = append(im.unknownKeys, fmt.Sprintf("Line %d is ignored: %s", e.Line, config.UnknownKey(e.Key, known)))
		}
	}
	return section{v, im}
}

func (s section) line(key string) int { return s.At(key).Line }

func (s section) has(key string) bool { return !s.At(key).IsEmpty() }

func (s section) scalar(key string, v *config.Value) string {
	if v.IsCollection() {
		s.im.fail(v.Line, "%s: expected one value, not a list or a section (punctuation needs 'single quotes')", key)
	}
	return v.Text
}

// secret keeps even the spaces around a value.
func (s section) secret(key string) string { return s.scalar(key, s.At(key)) }

func (s section) text(key string) string { return strings.TrimSpace(s.secret(key)) }

func (s section) required(key string) string {
	text := s.text(key)
	if text == "" {
		s.im.fail(s.line(key), "%q is required", key)
	}
	return text
}

// list reads a YAML list and comma-separated text alike.
func (s section) list(key string) (items []string) {
	for _, v := range s.At(key).Items() {
		for item := range strings.SplitSeq(s.scalar(key, v), ",") {
			if item := strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}

// number is 0 for a key that is absent, as in kingshard.
func (s section) number(key string) int {
	if text := s.text(key); text != "" {
		return s.parseNumber(key, text)
	}
	return 0
}

// parseNumber follows YAML 1.1, which kingshard read: 010 is 8, and 1_000 and 1e3 are 1000.
func (s section) parseNumber(key, text string) int {
	if n, err := strconv.ParseInt(text, 0, 0); err == nil && n >= 0 {
		return int(n)
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && f >= 0 && f < 1<<53 && f == math.Trunc(f) {
		return int(f)
	}
	s.im.fail(s.line(key), "%s: %s is not a whole number of 0 or more", key, config.Quote(text))
	return 0
}

// listener is empty for a key that is absent.
func (s section) listener(key string) string {
	text := s.text(key)
	if text == "" {
		return ""
	}
	if strings.HasPrefix(text, ":") { // every interface in kingshard, and loopback in Carpool
		text = "0.0.0.0" + text
	}
	address, err := config.ParseListenAddress(markSocket(text))
	if err != nil {
		s.im.fail(s.line(key), "%s: %s %v", key, config.Quote(s.text(key)), err)
	}
	return address
}

// markSocket puts unix: before the path of a socket, which kingshard writes bare. It leaves a URL or a DSN to be refused.
func markSocket(address string) string {
	if strings.Contains(address, "/") && !strings.ContainsAny(address, ":@") {
		return "unix:" + address
	}
	return address
}
