package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster/gtid"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// For a while after any trouble, servers are asked much more often.
const (
	hurryTime     = time.Second
	hurryInterval = 25 * time.Millisecond
)

// A member is one of a node's servers.
type member struct {
	*backend.Server
	// fresh is the latest mark whose writes it is known to have.
	fresh, wanted    atomic.Uint64
	behind, catching atomic.Bool
	caughtUp         netloop.Signal
	down             atomic.Bool

	// Only the home loop uses these.
	reading
	weight   int
	watched  bool
	lagged   time.Duration
	unfit    string // why it is no use as a replica
	reported string // its state, as last logged
	warned   bool
}

// A reading is a server's answer to one health check.
type reading struct {
	taken    bool
	at       time.Duration
	failure  error
	writable bool
	// grouped is set if it is configured for Group Replication, and the rest if it is online with a majority.
	grouped, inGroup, groupPrimary bool
	// stopped says why it is not replicating, if it is not.
	stopped string
	lag     time.Duration // by its own account
	// logged is what it has written, and applied what it has replicated. Both are nil without GTIDs.
	logged, applied gtid.Set
	// severed is set once its failure has ended the server's connections.
	severed bool
	// denied is a check that the node's account may not make.
	denied error
}

func (n *Node) watch(t *netloop.Task, m *member) {
	listed := func() bool { return len(n.members) > 1 && slices.Contains(n.members, m) }
	for listed() {
		began, wasPrimary, tick := t.Loop().Now(), n.view.Load().primary == m, clock.Add(1)
		r := probe(t, m.Server)
		if !listed() {
			break
		}
		n.record(m, r)
		if n.decide(); n.view.Load().primary == m && r.logged != nil {
			if !wasPrimary { // so it may lack writes from before the tick
				tick = 0
			}
			n.addSample(sample{r.logged, began, tick})
			n.decide()
		}
		interval := func() time.Duration {
			if time.Now().UnixNano()-n.troubledAt.Load() < int64(hurryTime) {
				return min(hurryInterval, n.cfg.HealthInterval)
			}
			return n.cfg.HealthInterval
		}
		for pause := interval(); n.hurried.Await(t, began+pause, func() bool { return interval() != pause || !listed() }) && listed(); {
			pause = interval()
		}
	}
	m.watched = false
}

func (n *Node) record(m *member, r reading) {
	// A server that says it is full is as it was.
	if m.taken && m.failure == nil && wire.HasCode(r.failure, wire.CodeTooManyConnections) {
		return
	}
	if r.failure != nil || !r.applied.Contains(m.applied) {
		m.fresh.Store(0)
	}
	if r.denied != nil && !m.warned {
		m.warned = true
		n.log.Warn("a health check was refused, so lag and roles are judged without it; see carpool check", "server", m.Address, "error", r.denied)
	}
	m.reading = r
	m.down.Store(r.failure != nil)
}

func probe(t *netloop.Task, server *backend.Server) (r reading) {
	began := t.Loop().Now()
	for range 2 {
		r = reading{}
		r.failure = server.Watch(t, func(c *backend.Conn) error { return r.take(t, c) })
		// One connection that was cut says nothing of the server.
		if !wire.HasCode(r.failure, wire.CodeConnectionLost) || t.Loop().Now()-began > hurryTime {
			break
		}
	}
	if r.failure != nil {
		r = reading{failure: r.failure}
	}
	r.taken, r.at = true, began
	return r
}

// positions returns SQL for what a server has logged and applied, which is NULL without GTIDs.
func positions(c *backend.Conn) (logged, applied string) {
	if c.Initial.Mode.MariaDB {
		// A promoted replica may not have logged what it replicated.
		return "IF(@@GLOBAL.log_bin,CONCAT_WS(',',NULLIF(@@GLOBAL.gtid_binlog_pos,''),IF(@@GLOBAL.log_slave_updates,NULL,NULLIF(@@GLOBAL.gtid_slave_pos,''))),NULL)",
			"@@GLOBAL.gtid_slave_pos"
	}
	executed := "IF(@@GLOBAL.gtid_mode='ON',@@GLOBAL.gtid_executed,NULL)"
	return executed, executed
}

func (r *reading) take(t *netloop.Task, c *backend.Conn) error {
	logged, applied := positions(c)
	rows, err := c.Query(t, backend.Background+"SELECT @@GLOBAL.read_only+0,"+logged+","+applied)
	if err != nil || len(rows.Values) == 0 {
		return err
	}
	r.writable = rows.Text(0, 0) == "0"
	for i, set := range []*gtid.Set{&r.logged, &r.applied} {
		if text := rows.Values[0][i+1]; text != nil {
			*set, _ = gtid.Parse(string(text)) // one that cannot be read is as none
		}
	}
	if !c.Initial.Mode.MariaDB {
		err = r.readGroup(t, c)
	}
	if err == nil && !r.grouped {
		err = r.readReplication(t, c)
	}
	if err != nil && !c.Lost() {
		r.denied, err = err, nil
	}
	return err
}

func (r *reading) readGroup(t *netloop.Task, c *backend.Conn) error {
	const unknownVariable = 1193
	rows, err := c.Query(t, backend.Background+"SELECT @@GLOBAL.group_replication_group_name")
	if wire.HasCode(err, unknownVariable) || err == nil && rows.Text(0, 0) == "" {
		return nil
	}
	rows, err = c.Query(t, backend.Background+"SELECT MEMBER_ID=@@GLOBAL.server_uuid, MEMBER_STATE, MEMBER_ROLE FROM performance_schema.replication_group_members")
	if err != nil {
		return err
	}
	state, role, reachable := "OFFLINE", "", 0
	for i := range rows.Values {
		if rows.Text(i, 0) == "1" {
			state, role = rows.Text(i, 1), rows.Text(i, 2)
		}
		if rows.Text(i, 1) != "UNREACHABLE" {
			reachable++
		}
	}
	switch r.grouped = true; {
	case state != "ONLINE":
		r.stopped = fmt.Sprintf("it is %s in its group", state)
	case 2*reachable <= len(rows.Values):
		r.stopped = "it cannot reach a majority of its group"
	default:
		r.inGroup, r.groupPrimary = true, role == "PRIMARY"
	}
	return nil
}

func (r *reading) readReplication(t *netloop.Task, c *backend.Conn) error {
	sql, columns := "SHOW REPLICA STATUS", [...]string{"Replica_IO_Running", "Replica_SQL_Running", "Seconds_Behind_Source"}
	if c.Initial.Mode.MariaDB {
		sql, columns = "SHOW ALL SLAVES STATUS", [...]string{"Slave_IO_Running", "Slave_SQL_Running", "Seconds_Behind_Master"}
	}
	rows, err := c.Query(t, backend.Background+sql)
	if err != nil {
		return err
	}
	var at [len(columns)]int
	for i, name := range columns {
		if at[i] = slices.Index(rows.Names, name); at[i] < 0 {
			return errors.New(sql + " has no " + name)
		}
	}
	if len(rows.Values) == 0 {
		r.stopped = "it is not a replica"
	}
	for i := range rows.Values {
		if rows.Text(i, at[0]) != "Yes" || rows.Text(i, at[1]) != "Yes" {
			r.stopped = "it has stopped replicating"
		}
		seconds, _ := strconv.ParseUint(rows.Text(i, at[2]), 10, 31)
		// Whole seconds can count almost one too many.
		r.lag = max(r.lag, time.Duration(seconds)*time.Second-time.Second)
	}
	return nil
}
