package kingshard

import (
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

type node struct {
	config.Node
	source section
}

func (n node) name() string { return n.Name }

func (im *importer) readNodes(top section) (nodes []node) {
	lines := map[string]int{}
	for _, item := range top.At("nodes").Items() {
		s := im.section(item, "name", "master", "slave", "user", "password", "max_conns_limit", "down_after_noalive")
		n := node{source: s, Node: config.Node{
			Name: s.required("name"), Primary: s.server("master", s.required("master")),
			User: s.required("user"), Password: s.secret("password"), MaxConnections: s.number("max_conns_limit"),
		}}
		im.checkUnique(lines, "node", n.Name, s.line("name"))
		for _, slave := range s.list("slave") {
			n.addSlave(slave)
		}
		nodes = append(nodes, n)
	}
	if nodes == nil {
		im.fail(top.line("nodes"), `"nodes" is required; is this kingshard's configuration?`)
	}
	return nodes
}

// addSlave adds up the weights of a server that is listed twice. In kingshard, a master gets reads by being listed as a slave.
func (n *node) addSlave(item string) {
	s := n.source
	address, weightText, weighted := strings.Cut(item, "@")
	weight, err := strconv.ParseUint(strings.TrimSpace(weightText), 10, 31)
	if !weighted {
		weight = 1
	} else if err != nil {
		s.im.fail(s.line("slave"), "slave: expected host:port@weight, with a whole number as the weight")
		return
	}
	address = s.server("slave", strings.TrimSpace(address))
	switch i := slices.IndexFunc(n.Replicas, func(r config.Replica) bool { return r.Address == address }); {
	case address == n.Primary:
		n.PrimaryWeight += int(weight)
	case i >= 0:
		n.Replicas[i].Weight += int(weight)
	case len(n.Replicas) == config.MaxReplicas:
		s.im.fail(s.line("slave"), "slave: a node can have %d", config.MaxReplicas)
	default:
		n.Replicas = append(n.Replicas, config.Replica{Address: address, Weight: int(weight)})
	}
}

// server parses an address. Its error leaves the value out, as that may be user:password.
func (s section) server(key, text string) string {
	address, err := config.ParseServerAddress(markSocket(text))
	if err != nil {
		s.im.fail(s.line(key), "%s: an address %v", key, err)
	}
	return address
}

// checkUnique fails if name is already in lines, and records its line there.
func (im *importer) checkUnique(lines map[string]int, noun, name string, line int) {
	if first, ok := lines[name]; ok {
		im.fail(line, "duplicate %s; the first is on line %d", named(noun, name), first)
	}
	lines[name] = line
}

func (im *importer) writeNodes(nodes []node) {
	im.out.add(0, "  nodes:")
	for _, n := range nodes {
		s := n.source
		im.out.text(s.line("name"), "    - name", n.Name)
		im.out.text(s.line("master"), "      primary", n.Primary)
		if n.Replicas != nil {
			if n.PrimaryWeight > 0 {
				im.out.add(s.line("slave"), "      primary_weight: %d", n.PrimaryWeight)
			}
			im.out.add(s.line("slave"), "      replicas:")
		}
		for _, r := range n.Replicas {
			im.out.add(s.line("slave"), "        - {address: %s, weight: %d}", config.YAMLString(r.Address), r.Weight)
		}
		im.out.text(s.line("user"), "      user", n.User)
		im.out.text(s.line("password"), "      password", n.Password)
		if n.MaxConnections > 0 {
			im.out.add(s.line("max_conns_limit"), "      max_connections: %d", n.MaxConnections)
		}
	}
	if slices.ContainsFunc(nodes, func(n node) bool { return n.Replicas != nil }) {
		im.note("Each replica must have read_only set. Otherwise it counts as a second primary, and its node's writes stop.")
	}
	if slices.ContainsFunc(nodes, func(n node) bool { return n.source.has("down_after_noalive") }) {
		im.note("down_after_noalive is not carried over: Carpool checks each server every mysql.health_interval.")
	}
}
