package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/status"
)

func findNode(cfg *config.Config, name string) (*config.Node, error) {
	var names []string
	for i, node := range cfg.MySQL.Nodes {
		if names = append(names, node.Name); node.Name == name {
			return &cfg.MySQL.Nodes[i], nil
		}
	}
	return nil, badField("node", "there is no node %.80q; the nodes are %s", name, strings.Join(names, ", "))
}

func listed(node *config.Node, address string) bool {
	return slices.ContainsFunc(node.Servers(), func(s config.Replica) bool { return s.Address == address })
}

// changeServer finds the node and the address for edit.
func (o operator) changeServer(action, name, text string, exists bool, edit func(node *config.Node, address string) error) error {
	return o.change(func(cfg *config.Config) error {
		node, err := findNode(cfg, name)
		if err != nil {
			return err
		}
		switch address, err := config.ParseServerAddress(strings.TrimSpace(text)); {
		case err != nil:
			return badField("address", "the value %v", err)
		case exists && !listed(node, address):
			return badField("address", "%s is not a server of node %s", address, name)
		case !exists && listed(node, address):
			return badField("address", "%s is already a server of node %s", address, name)
		default:
			return edit(node, address)
		}
	}, action, "node", name, "server", text)
}

// primaryOf returns the address of the server that takes a node's writes, or "".
func (c *Console) primaryOf(node string) string {
	for _, s := range c.door.Servers() {
		if s.Node == node && s.Role == status.Primary && s.Reason == "" {
			return s.Address
		}
	}
	return ""
}

func (o operator) addServer(name, address, weightText string) error {
	weight, err := config.ParseWeight(cmp.Or(strings.TrimSpace(weightText), "1"))
	if err != nil {
		return badField("weight", "the value %v", err)
	}
	return o.changeServer("added a server", name, address, false, func(node *config.Node, address string) error {
		switch {
		case len(node.Replicas) >= config.MaxReplicas:
			return badField("node", "a node can have %d replicas", config.MaxReplicas)
		case o.door.Claims(node, address) && o.primaryOf(name) != "":
			return badField("address", "%s is writable, so it would count as a second primary and stop all writes; set read_only on it", address)
		}
		node.Replicas = append(node.Replicas, config.Replica{Address: address, Weight: weight})
		return nil
	})
}

func (o operator) removeServer(name, address string) error {
	return o.changeServer("removed a server", name, address, true, func(node *config.Node, address string) error {
		primary := o.primaryOf(name)
		if len(node.Replicas) == 0 || address == primary {
			return badField("address", "%s is the primary of node %s; promote another server first", address, name)
		}
		if primary == "" && len(node.Replicas) == 1 {
			return badField("address", "node %s has no primary, and a lone server would be taken for one; promote a server first", name)
		}
		node.Drained = without(node.Drained, address)
		gone := slices.IndexFunc(node.Replicas, func(r config.Replica) bool { return r.Address == address })
		if gone < 0 { // the one that the file calls primary, so another takes that place
			gone = max(slices.IndexFunc(node.Replicas, func(r config.Replica) bool { return r.Address == primary }), 0)
			node.Primary, node.Weight = node.Replicas[gone].Address, node.Replicas[gone].Weight
		}
		node.Replicas = slices.Delete(node.Replicas, gone, gone+1)
		return nil
	})
}

func (o operator) drainServer(name, address string, drained bool) error {
	action := map[bool]string{true: "drained a server", false: "restored a server"}[drained]
	return o.changeServer(action, name, address, true, func(node *config.Node, address string) error {
		if node.Drained = without(node.Drained, address); drained {
			node.Drained = append(node.Drained, address)
		}
		return nil
	})
}

func without(list []string, item string) []string {
	return slices.DeleteFunc(list, func(other string) bool { return other == item })
}
