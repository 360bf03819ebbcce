package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Settable are the single values that can change at run time.
var Settable = []string{"log.level", "mysql.online", "mysql.query_log.mode", "mysql.query_log.slow_time", "mysql.query_log.literals"}

// Clone returns a copy that shares nothing that can change at run time.
func (c *Config) Clone() *Config {
	clone := *c
	if c.MySQL == nil {
		return &clone
	}
	m := *c.MySQL
	m.Allow = slices.Clone(m.Allow)
	m.Block = slices.Clone(m.Block)
	m.Nodes = slices.Clone(m.Nodes)
	for i, n := range m.Nodes {
		m.Nodes[i].Replicas = slices.Clone(n.Replicas)
		m.Nodes[i].Drained = slices.Clone(n.Drained)
	}
	clone.MySQL = &m
	return &clone
}

// keyAt follows a path such as mysql.query_log.mode, which must exist.
func (c *Config) keyAt(path string) key {
	found := key{value: reflect.ValueOf(c)}
	for name := range strings.SplitSeq(path, ".") {
		keys := keysOf(reflect.Indirect(found.value))
		found = keys[slices.IndexFunc(keys, func(k key) bool { return k.name == name })]
	}
	return found
}

// Get returns one of Settable as a file would spell it, without quotes.
func (c *Config) Get(path string) string { return strings.Trim(c.keyAt(path).format(), ` "`) }

// Set reads value as it would be read from a file, except that it takes nothing from the environment.
func (c *Config) Set(path, value string) error {
	if !slices.Contains(Settable, path) {
		return fmt.Errorf("%s cannot be set at run time; these can: %s", Quote(path), strings.Join(Settable, ", "))
	}
	k := c.keyAt(path)
	parsed, err := k.parse(strings.TrimSpace(value), k.value.Interface(), "")
	if err != nil {
		return fmt.Errorf("%s %w", Quote(value), err)
	}
	k.value.Set(reflect.ValueOf(parsed))
	return nil
}

// A variable is a part of a Config that can change at run time: a set of items, each with a state.
// A single value, such as log.level, is a variable whose one item is the empty string.
type variable struct {
	key    string
	parse  func(string) (string, error) // gives an item its usual spelling; a single value has none
	items  []string
	states map[string]string
	set    func(item, state string) error
}

// An item of a list is present or absent. A server that is not absent has a state such as "weight 2".
const (
	present = "present"
	absent  = "absent"
)

func (v variable) state(item string) string { return cmp.Or(v.states[item], absent) }

// variables returns the present states of c. Calling set changes c, and leaves those states as they were.
func (c *Config) variables() (all []variable) {
	for _, key := range Settable {
		if c.MySQL != nil || !strings.HasPrefix(key, "mysql.") {
			set := func(_, value string) error { return c.Set(key, value) }
			all = append(all, variable{key: key, items: []string{""}, states: map[string]string{"": c.Get(key)}, set: set})
		}
	}
	m := c.MySQL
	if m == nil {
		return all
	}
	setIn := func(list *[]string) func(string, bool) error {
		return func(item string, listed bool) error {
			SetListed(list, item, listed)
			return nil
		}
	}
	all = append(all,
		listVariable("mysql.allow", ParseClientRange, m.Allow, setIn(&m.Allow)),
		listVariable("mysql.block", ParseBlockedStatement, m.Block, setIn(&m.Block)))
	for i := range m.Nodes {
		n := &m.Nodes[i]
		prefix := "mysql.nodes." + n.Name
		servers := variable{prefix + ".servers", ParseServerAddress, n.Addresses(), map[string]string{}, n.setServer}
		for _, server := range n.Servers() {
			servers.states[server.Address] = "weight " + strconv.Itoa(server.Weight)
		}
		all = append(all, servers,
			listVariable(prefix+".primary", ParseServerAddress, []string{n.Primary}, n.setPrimary),
			listVariable(prefix+".drained", ParseServerAddress, n.Drained, n.setDrained))
	}
	return all
}

func listVariable(key string, parse func(string) (string, error), items []string, set func(item string, listed bool) error) variable {
	states := map[string]string{}
	for _, item := range items {
		states[item] = present
	}
	return variable{key, parse, items, states, func(item, state string) error {
		if state != present && state != absent {
			return fmt.Errorf("%s is neither %s nor %s", Quote(state), present, absent)
		}
		return set(item, state == present)
	}}
}

// SetListed puts an item in a list, or takes it out.
func SetListed(list *[]string, item string, listed bool) {
	if !listed {
		*list = slices.DeleteFunc(*list, func(other string) bool { return other == item })
	} else if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

// A conflict says why a saved change no longer fits the main file.
type conflict struct{ error }

var errNoServer = conflict{errors.New("the node has no such server")}

func (n *Node) setDrained(address string, drained bool) error {
	if drained && !slices.Contains(n.Addresses(), address) {
		return errNoServer
	}
	SetListed(&n.Drained, address, drained)
	return nil
}

// setPrimary ignores false, since a server loses that place only when another takes it.
func (n *Node) setPrimary(address string, primary bool) error {
	if primary && !n.MakePrimary(address) {
		return errNoServer
	}
	return nil
}

// MakePrimary makes a server the one that the file calls primary, and reports whether the node has that server.
func (n *Node) MakePrimary(address string) bool {
	servers := n.Servers()
	i := slices.Index(n.Addresses(), address)
	if i >= 0 {
		n.setServers(slices.Concat(servers[i:i+1], servers[:i], servers[i+1:]))
	}
	return i >= 0
}

// RemoveServer takes a server out of a node that has others. If it was the one called primary, the first replica takes that place.
func (n *Node) RemoveServer(address string) {
	n.setServers(slices.DeleteFunc(n.Servers(), func(s Replica) bool { return s.Address == address }))
	SetListed(&n.Drained, address, false)
}

// setServer adds a server, changes its weight or removes it.
func (n *Node) setServer(address, state string) error {
	w, err := ParseWeight(strings.TrimPrefix(state, "weight "))
	switch i := slices.Index(n.Addresses(), address); {
	case state == absent && n.Primary == address && len(n.Replicas) == 0:
		return conflict{errors.New("the node would have no server")}
	case state == absent:
		n.RemoveServer(address)
	case err != nil:
		return fmt.Errorf("the weight %w", err)
	case i < 0:
		n.Replicas = append(n.Replicas, Replica{address, w})
	case i == 0:
		n.Weight = w
	default:
		n.Replicas[i-1].Weight = w
	}
	return nil
}

// setServers is the reverse of Servers.
func (n *Node) setServers(servers []Replica) {
	n.Primary, n.Weight = servers[0].Address, servers[0].Weight
	n.Replicas = servers[1:]
}

// A change says that one item of a variable went from one state to another.
type change struct {
	Key  string `key:"key" required:"true"`
	Item string `key:"item" type:"unexpanded"` // apply expands it, where an unset ${NAME} is a conflict and not an error
	Was  string `key:"was" required:"true"`
	Now  string `key:"now" required:"true"`
}

// diff compares two versions of one configuration, which have the same nodes. The order of a list does not count.
// A variable's additions come before its removals, so that a node always has a server while they are applied.
func diff(before, after *Config) (changes []change) {
	old := before.variables()
	for i, v := range after.variables() {
		seen := map[string]bool{}
		for _, item := range slices.Concat(v.items, old[i].items) {
			if !seen[item] && v.state(item) != old[i].state(item) {
				changes = append(changes, change{v.key, item, old[i].state(item), v.state(item)})
			}
			seen[item] = true
		}
	}
	return changes
}

// Changes names what has changed at run time between two versions of one configuration,
// such as "mysql.block" or "mysql.nodes.n1.servers". It is nil if nothing has.
func Changes(before, after *Config) (keys []string) {
	for _, c := range diff(before, after) {
		keys = append(keys, c.Key)
	}
	return slices.Compact(keys)
}
