package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/carpooldb/carpool/internal/sqlclient"
)

// async is asynchronous replication, in which the roles are ours to assign.
type async struct {
	primary *Server
}

// StartReplicated returns a primary and replicas that follow it by GTID.
// Replicas are read-only, also through Restart. On MariaDB that does not bind
// AdminUser, whose writes there would make the replica diverge.
func StartReplicated(ctx context.Context, flavor Flavor, replicas int, opts Options) (*Set, error) {
	if replicas < 0 {
		return nil, fmt.Errorf("start %s: cannot have %d replicas", flavor, replicas)
	}
	s, err := startMembers(ctx, flavor, 1+replicas, 1, opts.Args)
	if err != nil {
		return nil, err
	}
	s.topology = &async{primary: s.Members[0]}
	if err := follow(ctx, s.Members[0], s.Members[1:]...); err != nil {
		s.Stop()
		return nil, fmt.Errorf("start replication: %w", err)
	}
	return s, nil
}

// Promote replaces a dead or frozen primary with to, which first applies all
// that it has received. Whatever it has not received is lost, and a member that
// has more diverges. The old primary is read-only from its next Restart.
func (s *Set) Promote(ctx context.Context, to *Server) error {
	a, err := s.checkReplica(to)
	if err == nil {
		err = a.promote(ctx, s, to)
	}
	if err != nil {
		return fmt.Errorf("promote: %w", err)
	}
	return nil
}

// Delay has replica apply each transaction d after the primary did, and 0 ends
// that. Sync, and a Switchover or Promote to this replica, wait the delay out.
func (s *Set) Delay(ctx context.Context, replica *Server, d time.Duration) error {
	if d < 0 || d%time.Second != 0 {
		return fmt.Errorf("delay: %s is not a count of whole seconds", d)
	}
	if _, err := s.checkReplica(replica); err != nil {
		return fmt.Errorf("delay: %w", err)
	}
	return replica.Exec(ctx, "STOP REPLICA", fmt.Sprintf(dialects[replica.Flavor].delay, d/time.Second), "START REPLICA")
}

func (s *Set) checkReplica(member *Server) (*async, error) {
	a, ok := s.topology.(*async)
	switch {
	case !ok:
		return nil, errors.New("a group has no asynchronous replicas")
	case member == a.primary:
		return nil, fmt.Errorf("%s is the primary", member.Addr)
	}
	return a, s.checkRunning(member)
}

// stragglerTime is a wait after setting read_only. An XA statement in progress is still logged then, and nothing signals the last one.
const stragglerTime = 250 * time.Millisecond

func (a *async) switchover(ctx context.Context, s *Set, from, to *Server) error {
	if err := from.demote(ctx); err != nil {
		return err
	}
	time.Sleep(stragglerTime)
	if err := catchUp(ctx, from, to); err != nil {
		return err
	}
	return a.lead(ctx, s, to)
}

func (a *async) promote(ctx context.Context, s *Set, to *Server) error {
	if a.primary.running() {
		return fmt.Errorf("the primary %s is running: use Switchover", a.primary.Addr)
	}
	if err := to.Exec(ctx, "STOP REPLICA IO_THREAD"); err != nil {
		return err
	}
	status, err := to.replicaStatus(ctx)
	if err != nil {
		return err
	}
	if err := to.awaitPosition(ctx, status[dialects[to.Flavor].received]); err != nil {
		return err
	}
	a.primary.launchReadOnly(true)
	return a.lead(ctx, s, to)
}

func (a *async) lead(ctx context.Context, s *Set, to *Server) error {
	// Turning read_only off turns super_read_only off too.
	if err := to.Exec(ctx, "STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = OFF"); err != nil {
		return err
	}
	to.launchReadOnly(false)
	a.primary = to
	return follow(ctx, to, s.runningExcept(to)...)
}

func (a *async) rejoin(ctx context.Context, _ *Set, member *Server) error {
	if member == a.primary {
		return nil
	}
	if !a.primary.running() {
		return fmt.Errorf("the primary %s is dead or frozen", a.primary.Addr)
	}
	// A primary that was replaced while frozen wakes up writable.
	if err := member.demote(ctx); err != nil {
		return err
	}
	return follow(ctx, a.primary, member)
}

func (s *Server) demote(ctx context.Context) error {
	s.launchReadOnly(true)
	return s.Exec(ctx, "SET GLOBAL "+dialects[s.Flavor].readOnly+" = ON")
}

// follow points replicas at source and waits until they are connected.
func follow(ctx context.Context, source *Server, replicas ...*Server) error {
	host, port, _ := net.SplitHostPort(source.Addr) // a listener gave the address
	d := dialects[source.Flavor]
	for _, replica := range replicas {
		status, _ := replica.replicaStatus(ctx) // what broke with the last source no longer matters
		statements := []string{"STOP REPLICA"}
		if replica.Flavor == MariaDB && len(status) == 0 {
			// A former primary's own writes are missing from the position that it
			// resumes at, which is also the one MASTER_GTID_WAIT looks at.
			statements = append(statements, "SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos")
		}
		statements = append(statements, fmt.Sprintf(d.follow, host, port, AdminUser, AdminPassword), "START REPLICA")
		if err := replica.Exec(ctx, statements...); err != nil {
			return err
		}
	}
	for _, replica := range replicas {
		err := await(ctx, replica.Addr+" to follow "+source.Addr, func(ctx context.Context) (bool, error) {
			status, err := replica.replicaStatus(ctx)
			return status[d.receiving] == "Yes", err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// replicaStatus is empty for a server that follows none. If an error has
// stopped replication, it returns that along with the status.
func (s *Server) replicaStatus(ctx context.Context) (map[string]string, error) {
	columns, rows, err := sqlclient.Query(ctx, s.db, "SHOW REPLICA STATUS")
	if len(rows) == 0 || err != nil {
		return nil, err
	}
	status := make(map[string]string, len(columns))
	for i, column := range columns {
		status[column] = rows[0][i]
	}
	d := dialects[s.Flavor]
	if reason := status["Last_SQL_Error"]; reason != "" && status[d.applying] == "No" {
		return status, fmt.Errorf("%s stopped applying: %s", s.Addr, reason)
	}
	// Other errors, such as a lost source, are retried and may linger after STOP REPLICA.
	const sourceRefused, sourceRefusedMySQL = "1236", "13114"
	if code := status["Last_IO_Errno"]; code == sourceRefused || code == sourceRefusedMySQL {
		return status, fmt.Errorf("%s stopped receiving: %s", s.Addr, status["Last_IO_Error"])
	}
	return status, nil
}
