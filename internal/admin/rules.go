package admin

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

func (o operator) allow(v values) error { return o.setAllowed(true, v["address"]) }

// disallow insists that the range is listed, so that a typing mistake cannot leave it allowed unnoticed. kingshard's forms do not insist.
func (o operator) disallow(v values) error {
	item, err := config.ParseClientRange(strings.TrimSpace(v["address"]))
	if err == nil && !slices.Contains(o.running.Load().MySQL.Allow, item) {
		return badField("address", "%s is not in the list", item)
	}
	return o.setAllowed(false, v["address"])
}

// setAllowed changes all of the ranges or none.
func (o operator) setAllowed(allowed bool, ranges ...string) error {
	return o.change(func(cfg *config.Config) error {
		for _, text := range ranges {
			item, err := config.ParseClientRange(strings.TrimSpace(text))
			if err != nil {
				return badField("address", "%.80q %v", text, err)
			}
			config.SetListed(&cfg.MySQL.Allow, item, allowed)
			if len(cfg.MySQL.Allow) > config.MaxRules {
				return badField("address", "the list can have %d items", config.MaxRules)
			}
		}
		return nil
	}, choose(allowed, "allowed clients", "disallowed clients"), "ranges", ranges)
}

func (o operator) block(v values) error   { return o.setBlocked(true, v["sql"]) }
func (o operator) unblock(v values) error { return o.setBlocked(false, v["sql"]) }

// setBlocked adds a statement's shape to the blocklist, or takes it off however it was spelled there.
func (o operator) setBlocked(blocked bool, text string) error {
	sql, err := config.ParseBlockedStatement(strings.TrimSpace(text))
	if err != nil {
		return badField("sql", "the value %v", err)
	}
	shape := config.BlockedShape(sql)
	sameShape := func(other string) bool { return config.BlockedShape(other) == shape }
	return o.change(func(cfg *config.Config) error {
		m := cfg.MySQL
		switch listed := slices.ContainsFunc(m.Block, sameShape); {
		case !blocked && !listed:
			return badField("sql", "no statement of that shape is blocked")
		case !blocked:
			m.Block = slices.DeleteFunc(m.Block, sameShape)
		case !listed && len(m.Block) >= config.MaxRules:
			return badField("sql", "the list can have %d items", config.MaxRules)
		case !listed:
			m.Block = append(m.Block, sql)
		}
		return nil
	}, choose(blocked, "blocked a shape", "unblocked a shape"), "shape", shape)
}
