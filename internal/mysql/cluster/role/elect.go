// Package role reads what each server of a node says about its role, and elects the primary from the answers.
// The proxy, carpool check and carpool audit all use it, so they agree. It opens no connection and keeps no state.
//
// A server claims to be the primary by being writable. In Group Replication it must also be the group's
// primary. Exactly one claim elects a server: with none or several, the node has no primary.
package role

import (
	"cmp"
	"slices"
	"strings"
)

// A Candidate is one server of a node, as last seen.
type Candidate struct {
	Address string
	Claim
	Failure    string // why the server could not be asked, as in "is unreachable"
	Pending    bool   // it has not been asked yet
	WasPrimary bool   // it won the previous election
}

// An Election is the result of Elect. It names candidates by their indexes.
type Election struct {
	Primary   int // -1 if there is none
	Claimants []int
	Outage    string // why there is no primary
	Pending   bool   // there is no primary, and some server has not been asked yet
}

// Elect finds the primary. A node's only server is its primary, whatever its state.
//
// A new primary is not elected until every server has been asked, since another may claim the role too.
// The previous primary keeps its place meanwhile, so that a reload which adds servers does not hold up writes.
func Elect(candidates []Candidate) Election {
	if len(candidates) == 1 {
		return Election{Claimants: []int{0}}
	}
	groupDecides := slices.ContainsFunc(candidates, Candidate.knowsGroup)
	e := Election{Primary: -1}
	var addresses, states []string
	for i, c := range candidates {
		state := c.WhyNotPrimary()
		if c.claims(groupDecides) || c.Pending && c.WasPrimary {
			e.Claimants = append(e.Claimants, i)
			addresses = append(addresses, c.Address)
			state = "is writable"
		}
		e.Pending = e.Pending || c.Pending
		states = append(states, c.Address+" "+state)
	}
	switch {
	case len(e.Claimants) > 1:
		e.Outage = strings.Join(addresses, " and ") + " each claim to be the primary; set read_only on all but one"
	case len(e.Claimants) == 1 && (!e.Pending || candidates[e.Claimants[0]].WasPrimary):
		return Election{Primary: e.Claimants[0], Claimants: e.Claimants}
	default:
		e.Outage = "there is no primary: " + strings.Join(states, "; ")
	}
	return e
}

// WhyNotPrimary describes a server that makes no claim, in words that follow its address.
func (c Candidate) WhyNotPrimary() string {
	reason := "is not its group's primary"
	switch {
	case c.Pending:
		return "has not answered yet"
	case !c.Writable:
		reason = "is read-only"
	}
	return cmp.Or(c.Failure, c.Outside, reason)
}
