package config

import (
	"slices"
	"strings"
)

// Changes names what differs, such as "mysql.block" or "mysql.nodes.n1.replicas".
// It is nil if nothing is unsaved. The order of a list does not count.
func Changes(loaded, running *Config) []string {
	var names []string
	note := func(name string, same bool) {
		if !same {
			names = append(names, name)
		}
	}
	names = append(names, changedSettings(loaded, running)...)
	if loaded.MySQL == nil || running.MySQL == nil {
		return names
	}
	note("mysql.allow", sameItems(loaded.MySQL.Allow, running.MySQL.Allow))
	note("mysql.block", sameItems(loaded.MySQL.Block, running.MySQL.Block))
	for _, now := range running.MySQL.Nodes {
		if was := nodeCalled(loaded, now.Name); was != nil {
			for _, name := range changedNodeKeys(was, &now) {
				names = append(names, "mysql.nodes."+now.Name+"."+name)
			}
		}
	}
	return names
}

func changedSettings(was, now *Config) []string {
	return slices.DeleteFunc(slices.Clone(Settable), func(path string) bool {
		return !was.hasSectionOf(path) || !now.hasSectionOf(path) || was.Get(path) == now.Get(path)
	})
}

func (c *Config) hasSectionOf(path string) bool {
	return c.MySQL != nil || !strings.HasPrefix(path, "mysql.")
}

func changedNodeKeys(was, now *Node) (names []string) {
	if was.Primary != now.Primary {
		names = append(names, "primary")
	}
	if !sameItems(was.Replicas, now.Replicas) {
		names = append(names, "replicas")
	}
	if !sameItems(was.Drained, now.Drained) {
		names = append(names, "drained")
	}
	if was.Weight != now.Weight {
		names = append(names, "weight")
	}
	return names
}

func nodeCalled(c *Config, name string) *Node {
	if i := slices.IndexFunc(c.MySQL.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return &c.MySQL.Nodes[i]
	}
	return nil
}

// withChanges returns present plus the changes that lead from loaded to running.
// Where both changed the same thing, running wins.
func withChanges(present, loaded, running *Config) (*Config, error) {
	for _, name := range Changes(loaded, running) {
		if !present.hasSectionOf(name) {
			return nil, errorAt(0, "cannot save %s: the file no longer has a mysql section", name)
		}
	}
	want := present.Clone()
	for _, path := range changedSettings(loaded, running) {
		if err := want.Set(path, running.Get(path)); err != nil {
			return nil, errorAt(0, "cannot save %s: %v", path, err)
		}
	}
	if want.MySQL == nil || loaded.MySQL == nil || running.MySQL == nil {
		return want, nil
	}
	want.MySQL.Allow = mergeItems(want.MySQL.Allow, loaded.MySQL.Allow, running.MySQL.Allow)
	// A file cannot hold the space around a statement.
	want.MySQL.Block = mergeItems(want.MySQL.Block, namesOf(loaded.MySQL.Block, strings.TrimSpace), namesOf(running.MySQL.Block, strings.TrimSpace))
	for _, now := range running.MySQL.Nodes {
		was := nodeCalled(loaded, now.Name)
		if was == nil || changedNodeKeys(was, &now) == nil {
			continue
		}
		n := nodeCalled(want, now.Name)
		if n == nil {
			return nil, errorAt(0, "cannot save node %s: it is no longer in the file", quote(now.Name))
		}
		if err := mergeServers(n, was, &now); err != nil {
			return nil, err
		}
	}
	return want, nil
}

// mergeServers follows each server by its address, because the file may by now
// call another one the primary.
func mergeServers(n, was, now *Node) error {
	weights := map[string]int{}
	for _, server := range n.Servers() {
		weights[server.Address] = server.Weight
	}
	for _, server := range itemsNotIn(now.Servers(), was.Servers()) {
		weights[server.Address] = server.Weight
	}
	addresses := mergeItems(addressesIn(n.Servers()), addressesIn(was.Servers()), addressesIn(now.Servers()))
	switch kept := slices.Contains(addresses, n.Primary); {
	case len(addresses) == 0:
		return errorAt(0, "cannot save node %s: with the file's own edits, it would have no server", quote(n.Name))
	case slices.Contains(addresses, now.Primary) && (!kept || n.Primary == was.Primary):
		if old := n.Primary; kept && old != now.Primary { // it is a new item of replicas, so it goes last
			addresses = append(addresses[1:], old)
		}
		n.Primary = now.Primary
	case !kept:
		n.Primary = addresses[0]
	}
	n.Weight, n.Replicas = weights[n.Primary], nil
	for _, address := range itemsNotIn(addresses, []string{n.Primary}) {
		n.Replicas = append(n.Replicas, Replica{address, weights[address]})
	}
	n.Drained = slices.DeleteFunc(mergeItems(n.Drained, was.Drained, now.Drained), func(address string) bool {
		return !slices.Contains(addresses, address)
	})
	return nil
}

func addressesIn(servers []Replica) []string {
	return namesOf(servers, func(r Replica) string { return r.Address })
}

// mergeItems keeps the order of present, and puts new items last.
func mergeItems(present, was, now []string) []string {
	kept := itemsNotIn(present, itemsNotIn(was, now))
	return append(kept, itemsNotIn(itemsNotIn(now, was), kept)...)
}

func itemsNotIn[T comparable](items, others []T) (rest []T) {
	for _, i := range indexesNotIn(items, others) {
		rest = append(rest, items[i])
	}
	return rest
}

func indexesNotIn[T comparable](items, others []T) (indexes []int) {
	known := make(map[T]bool, len(others))
	for _, item := range others {
		known[item] = true
	}
	for i, item := range items {
		if !known[item] {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func sameItems[T comparable](a, b []T) bool {
	return indexesNotIn(a, b) == nil && indexesNotIn(b, a) == nil
}
