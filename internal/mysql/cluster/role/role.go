// Package role reads what each server of a node says about its role, and elects the primary from the answers.
// The proxy, carpool check and carpool audit all use it, so they agree. It opens no connection and keeps no state.
//
// A server claims to be the primary by being writable. In Group Replication it must also be the group's
// primary. Exactly one claim elects a server: with none or several, the node has no primary.
package role

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Conn is the caller's connection to one server.
type Conn interface {
	// Query returns a short result as text, with NULL as "".
	Query(sql string) (columns []string, rows [][]string, err error)
	// RefusalCode returns the number of an error that the server answered with, or 0 for any other error.
	RefusalCode(err error) uint16
}

// A Claim is what a server says about its place in a node.
type Claim struct {
	Server       string // tells it from other servers, whatever address it was reached by
	Writable     bool   // read_only and innodb_read_only are off
	Grouped      bool   // it is configured for Group Replication
	GroupDenied  error  // the account may not list the group's members, so read_only alone decides
	Outside      string // why it is not online with a majority of its group, as in "is OFFLINE in its group"
	GroupPrimary bool   // it is online with a majority, and is the group's primary
}

// ClaimsPrimary reports whether the server, judged without the rest of its node, claims to be the primary.
func (c Claim) ClaimsPrimary() bool { return c.claims(c.knowsGroup()) }

func (c Claim) claims(groupDecides bool) bool { return c.Writable && (c.GroupPrimary || !groupDecides) }

func (c Claim) knowsGroup() bool { return c.Grouped && c.GroupDenied == nil }

// ReadGroup fills in all but Server and Writable, which callers must have read, together with other variables.
func (c *Claim) ReadGroup(conn Conn) error {
	const unknownVariable = 1193
	_, name, err := conn.Query("SELECT @@GLOBAL.group_replication_group_name")
	if conn.RefusalCode(err) == unknownVariable {
		return nil
	}
	if err != nil || len(name) == 0 || name[0][0] == "" {
		return err
	}
	c.Grouped = true
	if err := c.awaitBacklog(conn); err != nil {
		return err
	}
	_, members, err := conn.Query("SELECT MEMBER_ID=@@GLOBAL.server_uuid, MEMBER_STATE, MEMBER_ROLE FROM performance_schema.replication_group_members")
	if conn.RefusalCode(err) != 0 {
		c.GroupDenied = err
		return nil
	}
	state, role := "OFFLINE", ""
	reachable := 0
	for _, member := range members {
		if member[0] == "1" { // the server's own row
			state, role = member[1], member[2]
		}
		if member[1] != "UNREACHABLE" {
			reachable++
		}
	}
	switch {
	case state != "ONLINE":
		c.Outside = "is " + state + " in its group"
	case 2*reachable <= len(members):
		c.Outside = "cannot reach a majority of its group"
	default:
		c.GroupPrimary = role == "PRIMARY"
	}
	return err
}

// awaitBacklog returns once a writable member has applied what the group's previous primary committed. MySQL 8.0 lets
// a new primary serve before that, and every release lets it report a position that lacks those commits.
func (c *Claim) awaitBacklog(conn Conn) error {
	if !c.Writable {
		return nil
	}
	// Under this setting, the server holds a statement that reads a table until then.
	for _, sql := range []string{"SET SESSION group_replication_consistency='BEFORE_ON_PRIMARY_FAILOVER'", "SELECT 1 FROM information_schema.SCHEMATA LIMIT 1"} {
		if _, _, err := conn.Query(sql); err != nil && conn.RefusalCode(err) == 0 {
			return err
		}
	}
	return nil
}

// Replication is what a server outside Group Replication says about its sources.
type Replication struct {
	Sources int
	Stopped string // the state of a source whose threads are not both running
	Lag     time.Duration
}

func ReadReplication(conn Conn, mariaDB bool) (Replication, error) {
	sql := "SHOW REPLICA STATUS"
	replica, source := "Replica", "Source"
	if mariaDB {
		sql = "SHOW ALL SLAVES STATUS"
		replica, source = "Slave", "Master"
	}
	receiving, applying := replica+"_IO_Running", replica+"_SQL_Running"
	behind := "Seconds_Behind_" + source
	columns, sources, err := conn.Query(sql)
	if err != nil {
		return Replication{}, err
	}
	for _, name := range []string{receiving, applying, behind, "Last_IO_Errno", "Last_SQL_Errno"} {
		if !slices.Contains(columns, name) {
			return Replication{}, errors.New(sql + " has no " + name)
		}
	}
	r := Replication{Sources: len(sources)}
	for _, row := range sources {
		value := func(name string) string { return row[slices.Index(columns, name)] }
		if value(receiving) != "Yes" || value(applying) != "Yes" {
			// An error's text can quote a row or a statement, so only its number is shown.
			r.Stopped = fmt.Sprintf("%s=%s, %s=%s, Last_IO_Errno=%s, Last_SQL_Errno=%s",
				receiving, value(receiving), applying, value(applying), value("Last_IO_Errno"), value("Last_SQL_Errno"))
		}
		// The lag is NULL while replication is stopped. It is in whole seconds, and can be almost one too high.
		seconds, _ := strconv.ParseUint(value(behind), 10, 31)
		r.Lag = max(r.Lag, time.Duration(seconds)*time.Second-time.Second)
	}
	return r, nil
}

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
		if isSecondAddress(candidates, i) {
			state = "leads to the same server as another address"
		} else if c.claims(groupDecides) || c.Pending && c.WasPrimary {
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

// isSecondAddress reports whether another candidate speaks for the same server, as when a load balancer has led to the
// primary. The previous primary does, or else the first.
func isSecondAddress(candidates []Candidate, i int) bool {
	c := candidates[i]
	for j, other := range candidates {
		if j != i && c.Server != "" && other.Server == c.Server && !c.WasPrimary && (other.WasPrimary || j < i) {
			return true
		}
	}
	return false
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
