// Package gtid parses and compares the replication positions of MariaDB and MySQL. Both become sets of
// transaction numbers, so that one test says whether a replica has all that a position holds.
package gtid

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Set is the transactions that a server has, by their source: a MariaDB domain, or a MySQL UUID and tag.
type Set map[string][]run

// A run is an inclusive range of transaction numbers. A source's runs are in order, and neither touch nor overlap.
type run struct{ first, last uint64 }

// Parse reads MariaDB's "0-1-184,1-2-9" or MySQL's "uuid:1-5:7:tag:1-3,uuid:1".
func Parse(text string) (Set, error) {
	set := Set{}
	for item := range strings.SplitSeq(text, ",") {
		ok := true
		item = strings.ToLower(strings.TrimSpace(item))
		switch {
		case item == "":
		case strings.Contains(item, ":"):
			ok = set.addMySQL(item)
		default:
			ok = set.addMariaDB(item)
		}
		if !ok {
			return nil, fmt.Errorf("%.80q is not a replication position", item)
		}
	}
	for source, runs := range set {
		set[source] = coalesce(runs)
	}
	return set, nil
}

// addMariaDB reads domain-server-sequence. A domain's transactions are applied in order, so the last implies the rest.
func (s Set) addMariaDB(item string) bool {
	domain, rest, _ := strings.Cut(item, "-")
	_, sequence, _ := strings.Cut(rest, "-")
	last, err := strconv.ParseUint(sequence, 10, 64)
	s[domain] = append(s[domain], run{0, last})
	return err == nil
}

func (s Set) addMySQL(item string) bool {
	uuid, rest, _ := strings.Cut(item, ":")
	source := uuid
	for part := range strings.SplitSeq(rest, ":") {
		if part != "" && part[0] > '9' { // a tag, which applies to the ranges after it
			source = uuid + ":" + part
			continue
		}
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.ParseUint(from, 10, 64)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 64)
		if firstErr != nil || lastErr != nil || last < first {
			return false
		}
		s[source] = append(s[source], run{first, last})
	}
	return true
}

func coalesce(runs []run) []run {
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.first, b.first) })
	all := runs[:1]
	for _, r := range runs[1:] {
		if latest := &all[len(all)-1]; r.first <= latest.last || r.first-1 == latest.last {
			latest.last = max(latest.last, r.last)
		} else {
			all = append(all, r)
		}
	}
	return all
}

// Contains reports whether s has every transaction of other.
func (s Set) Contains(other Set) bool {
	for source, wanted := range other {
		have := s[source]
		for _, w := range wanted {
			for len(have) > 0 && have[0].last < w.last {
				have = have[1:]
			}
			if len(have) == 0 || have[0].first > w.first {
				return false
			}
		}
	}
	return true
}
