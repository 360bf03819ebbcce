package config

import (
	"slices"
	"strings"
)

// finishMySQL resolves what the parts of the mysql section say of each other.
func finishMySQL(m *MySQL, source *node) error {
	if i := repeatedListener(m.Listen); i >= 0 {
		return errorAt(source.at("listen").asList()[i].line, "mysql.listen: %s is listed twice", quote(m.Listen[i]))
	}
	for _, name := range []string{"allow", "block"} {
		if items := source.at(name).asList(); len(items) > MaxRules {
			return errorAt(items[MaxRules].line, "mysql.%s: the list can have %d items", name, MaxRules)
		}
	}
	userNames := namesOf(m.Users, func(u User) string { return u.Name })
	if err := checkUnique("mysql.users", "user", userNames, source.at("users")); err != nil {
		return err
	}
	nodeNames := namesOf(m.Nodes, func(n Node) string { return n.Name })
	if err := checkUnique("mysql.nodes", "node", nodeNames, source.at("nodes")); err != nil {
		return err
	}
	for i, item := range source.at("nodes").asList() {
		if err := defaultAccount(&m.Nodes[i], m.Users[0], item); err != nil {
			return err
		}
	}
	if m.DefaultNode == "" {
		m.DefaultNode = nodeNames[0]
	}
	if err := checkNodeName("mysql.default_node", m.DefaultNode, nodeNames, source.at("default_node")); err != nil {
		return err
	}
	return finishTables(m.Tables, nodeNames, source.at("tables"))
}

func finishNode(n *Node, source *node) error {
	items := source.at("replicas").asList()
	if len(items) > MaxReplicas {
		return errorAt(items[MaxReplicas].line, "mysql.nodes.replicas: a node can have %d", MaxReplicas)
	}
	addresses := namesOf(n.Servers(), func(r Replica) string { return r.Address })
	for i, item := range items {
		if slices.Index(addresses, addresses[i+1]) <= i {
			return errorAt(item.line, "mysql.nodes.replicas: %s is listed twice in node %s", quote(addresses[i+1]), quote(n.Name))
		}
	}
	for i, item := range source.at("drained").asList() {
		if !slices.Contains(addresses, n.Drained[i]) {
			return errorAt(item.line, "mysql.nodes.drained: %s is not a server of node %s", quote(n.Drained[i]), quote(n.Name))
		}
	}
	return nil
}

func defaultAccount(n *Node, first User, source *node) error {
	if n.User != "" {
		return nil
	}
	if password, ok := source.find("password"); ok {
		return errorAt(password.line, `mysql.nodes: "password" needs "user"; leave both out to use the first user's account`)
	}
	n.User, n.Password = first.Name, first.Password
	return nil
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

// checkUnique takes one name for each item of list.
func checkUnique(path, noun string, names []string, list *node) error {
	lines := map[string]int{}
	for i, item := range list.asList() {
		line := item.at("name").line
		if first, ok := lines[names[i]]; ok {
			return errorAt(line, "%s: duplicate %s %s; the first is on line %d", path, noun, quote(names[i]), first)
		}
		lines[names[i]] = line
	}
	return nil
}

func checkNodeName(path, name string, known []string, source *node) error {
	if slices.Contains(known, name) {
		return nil
	}
	return errorAt(source.line, "%s: unknown node %s; the nodes are %s", path, quote(source.text), strings.Join(known, ", "))
}
