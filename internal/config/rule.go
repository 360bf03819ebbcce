package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

type ruleKind struct {
	needs, allows []string // of the keys that depend on by
	dateLayout    string   // of the number in a shard's name
	window        int
}

var datedKeys = []string{"periods", "window", "time_zone"}

var ruleKinds = map[string]ruleKind{
	ByHash:          {needs: []string{"key", "shards"}},
	ByKingshardHash: {needs: []string{"key", "shards"}, allows: []string{"exact_keys"}},
	ByRange:         {needs: []string{"key", "shards", "width"}},
	ByYear:          {[]string{"key"}, datedKeys, "2006", 50},
	ByMonth:         {[]string{"key"}, datedKeys, "200601", 240},
	ByDay:           {[]string{"key"}, datedKeys, "20060102", 1830},
	ByCopy:          {},
}

// DateLayout is how package time spells the number in a dated shard's name.
func (t Table) DateLayout() string { return ruleKinds[t.By].dateLayout }

// Dated reports whether the table has a shard for each year, month or day.
func (t Table) Dated() bool { return t.DateLayout() != "" }

// Hashed reports whether neighbouring keys are far apart.
func (t Table) Hashed() bool { return t.By == ByHash || t.By == ByKingshardHash }

// Digits is the length of the number in a shard's name.
func (t Table) Digits() int { return max(len(t.DateLayout()), shardSuffix-1) }

func finishRule(t *Table, allNodes int, source *node) error {
	kind := ruleKinds[t.By]
	for _, name := range []string{"key", "shards", "width", "periods", "window", "time_zone", "exact_keys"} {
		switch given, needed := !source.at(name).isEmpty(), slices.Contains(kind.needs, name); {
		case needed && !given:
			return errorAt(source.line, "mysql.tables: %q is required with by: %s", name, t.By)
		case given && !needed && !slices.Contains(kind.allows, name):
			return errorAt(source.at(name).line, "mysql.tables: %q does not go with by: %s", name, t.By)
		}
	}
	switch {
	case t.By == ByCopy && len(t.Nodes) != allNodes:
		return errorAt(source.at("nodes").line, "mysql.tables.nodes: a copy is on every node")
	case t.By == ByCopy:
		return nil
	case !t.Dated():
		return placeShards(t, source.at("shards"))
	}
	if longest := maxIdentifier - 1 - t.Digits(); utf8.RuneCountInString(t.Name) > longest {
		return errorAt(source.at("name").line, "mysql.tables.name: a table by %s cannot have a name longer than %d characters", t.By, longest)
	}
	if t.Window == 0 {
		t.Window = kind.window
	}
	if err := checkPeriods(t); err != nil {
		return errorAt(source.at("periods").line, "mysql.tables.periods: %v", err)
	}
	return nil
}

func checkPeriods(t *Table) error {
	if t.Periods != nil && len(t.Periods) != len(t.Nodes) {
		return fmt.Errorf("give one run for each of %s; this list has %d", strings.Join(t.Nodes, ", "), len(t.Periods))
	}
	for i, run := range t.Periods {
		for _, end := range []int{run.First, run.Last} {
			if _, err := time.Parse(t.DateLayout(), strconv.Itoa(end)); err != nil && end != 0 && end != openEnd {
				return fmt.Errorf("%d is not a %s such as %s", end, t.By, t.DateLayout())
			}
		}
		for _, earlier := range t.Periods[:i] {
			if run.First <= earlier.Last && earlier.First <= run.Last {
				return fmt.Errorf("%v and %v overlap", earlier, run)
			}
		}
	}
	return nil
}

const openEnd = math.MaxInt32

func (p Periods) String() string {
	text := "-"
	if p.First != 0 {
		text = strconv.Itoa(p.First) + text
	}
	if p.Last != openEnd {
		text += strconv.Itoa(p.Last)
	}
	return text
}

type periodList struct{ to *[]Periods }

var periodSyntax = regexp.MustCompile(`^(\d{4,8})? *(-)? *(\d{4,8})?$`)

func (f periodList) read(in input) error {
	items := in.asList()
	*f.to = make([]Periods, len(items))
	for i, item := range items {
		if err := parseInto(&(*f.to)[i], in.with(item), parsePeriods); err != nil {
			return err
		}
	}
	return nil
}

func parsePeriods(text string) (p Periods, err error) {
	match := periodSyntax.FindStringSubmatch(text)
	if match == nil || match[2] == "" && (match[1] == "" || match[3] != "") {
		return p, errors.New("is not a run of periods such as 202501-202512, -202412 or 202601-")
	}
	p.First, _ = strconv.Atoi(match[1]) // 0 if it is open
	if p.Last, err = strconv.Atoi(match[3]); err != nil {
		p.Last = openEnd
	}
	if match[2] == "" {
		p.Last = p.First
	}
	if p.First > p.Last {
		return p, errors.New("ends before it starts")
	}
	return p, nil
}

func (f periodList) write(p *printer) {
	p.value(flowList(*f.to, func(run Periods) string { return yamlString(run.String()) }))
}

func (periodList) describe(s setting) []setting { return s.accepting("`first-last`, or a list") }
