package admin

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

// allow takes all of the ranges or none.
func (o operator) allow(ranges ...string) error {
	return o.changeRanges("allowed clients", ranges, func(m *config.MySQL, item string) error {
		if !slices.Contains(m.Allow, item) {
			m.Allow = append(m.Allow, item)
		}
		return checkLength("address", m.Allow)
	})
}

// disallow can insist that each range is listed, so that a slip does not leave it allowed unnoticed.
func (o operator) disallow(strictly bool, ranges ...string) error {
	return o.changeRanges("disallowed clients", ranges, func(m *config.MySQL, item string) error {
		if strictly && !slices.Contains(m.Allow, item) {
			return badField("address", "%s is not in the list", item)
		}
		m.Allow = without(m.Allow, item)
		return nil
	})
}

func (o operator) changeRanges(action string, ranges []string, edit func(*config.MySQL, string) error) error {
	return o.change(func(cfg *config.Config) error {
		for _, text := range ranges {
			item, err := config.ParseClientRange(strings.TrimSpace(text))
			if err != nil {
				return badField("address", "%.80q %v", text, err)
			}
			if err := edit(cfg.MySQL, item); err != nil {
				return err
			}
		}
		return nil
	}, action, "ranges", ranges)
}

func checkLength(field string, rules []string) error {
	if len(rules) > config.MaxRules {
		return badField(field, "the list can have %d items", config.MaxRules)
	}
	return nil
}

// block adds a statement's shape to the blocklist, or takes it off however it was spelled there.
func (o operator) block(text string, blocked bool) error {
	sql, err := config.ParseBlockedStatement(strings.TrimSpace(text))
	if err != nil {
		return badField("sql", "the value %v", err)
	}
	shape := config.BlockedShape(sql)
	alike := func(other string) bool { return config.BlockedShape(other) == shape }
	return o.change(func(cfg *config.Config) error {
		switch m := cfg.MySQL; {
		case slices.ContainsFunc(m.Block, alike) && !blocked:
			m.Block = slices.DeleteFunc(m.Block, alike)
		case !blocked:
			return badField("sql", "no statement of that shape is blocked")
		case !slices.ContainsFunc(m.Block, alike):
			m.Block = append(m.Block, sql)
		}
		return checkLength("sql", cfg.MySQL.Block)
	}, map[bool]string{true: "blocked a shape", false: "unblocked a shape"}[blocked], "shape", shape)
}
