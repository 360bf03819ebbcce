package testbed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"
)

// settleTimeout bounds each wait, so that a stuck set fails with a reason.
const settleTimeout = 2 * time.Minute

var errNotMember = errors.New("the server is not a member of the set")

// A Set is servers that replicate. Members[0] starts as the primary. Its
// methods pass over dead and frozen members. Those that change roles must not
// overlap one another.
type Set struct {
	Members []*Server

	topology topology
}

// A topology is one way of replicating.
type topology interface {
	switchover(ctx context.Context, s *Set, from, to *Server) error
	rejoin(ctx context.Context, s *Set, member *Server) error
}

// startMembers starts servers that are read-only from index firstReadOnly on.
func startMembers(ctx context.Context, flavor Flavor, count, firstReadOnly int, args []string) (*Set, error) {
	s := &Set{Members: make([]*Server, count)}
	errs := make([]error, count)
	var started sync.WaitGroup
	for i := range count {
		flags := slices.Concat([]string{"--server-id=" + strconv.Itoa(i+1)}, replicationFlags, dialects[flavor].replicationFlags, args)
		started.Go(func() { s.Members[i], errs[i] = startServer(ctx, flavor, flags, i >= firstReadOnly) })
	}
	started.Wait()
	if err := errors.Join(errs...); err != nil {
		s.Members = slices.DeleteFunc(s.Members, func(member *Server) bool { return member == nil })
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Stop ends every member and removes its data. It may be called more than once.
func (s *Set) Stop() {
	for _, member := range s.Members {
		member.Stop()
	}
}

// Primary waits until exactly one running member is writable, and returns it.
func (s *Set) Primary(ctx context.Context) (*Server, error) {
	var writable []*Server
	err := await(ctx, "one writable member", func(ctx context.Context) (bool, error) {
		writable = slices.DeleteFunc(s.runningExcept(nil), func(member *Server) bool { return !member.writable(ctx) })
		return len(writable) == 1, nil
	})
	if err != nil {
		return nil, fmt.Errorf("%w; found %d", err, len(writable))
	}
	return writable[0], nil
}

// Sync waits until every running member has all that the primary has now. A
// restarted member of a group receives nothing until Rejoin.
func (s *Set) Sync(ctx context.Context) error {
	primary, err := s.Primary(ctx)
	if err != nil {
		return err
	}
	return catchUp(ctx, primary, s.runningExcept(primary)...)
}

// Switchover makes to the primary as an operator would, losing nothing.
func (s *Set) Switchover(ctx context.Context, to *Server) error {
	if err := s.checkRunning(to); err != nil {
		return fmt.Errorf("switch over: %w", err)
	}
	from, err := s.Primary(ctx)
	if err == nil && from != to {
		err = s.topology.switchover(ctx, s, from, to)
	}
	if err != nil {
		return fmt.Errorf("switch over to %s: %w", to.Addr, err)
	}
	return nil
}

// Rejoin restarts member if it is dead, thaws it if it is frozen, and has it
// replicate again. It undoes no transaction that only member has.
func (s *Set) Rejoin(ctx context.Context, member *Server) error {
	if !slices.Contains(s.Members, member) {
		return fmt.Errorf("rejoin: %w", errNotMember)
	}
	err := member.revive(ctx)
	if err == nil {
		err = s.topology.rejoin(ctx, s, member)
	}
	if err != nil {
		return fmt.Errorf("rejoin %s: %w", member.Addr, err)
	}
	return nil
}

func (s *Set) checkRunning(member *Server) error {
	switch {
	case !slices.Contains(s.Members, member):
		return errNotMember
	case !member.running():
		return fmt.Errorf("%s is dead or frozen", member.Addr)
	}
	return nil
}

func (s *Set) runningExcept(skip *Server) []*Server {
	return slices.DeleteFunc(slices.Clone(s.Members), func(member *Server) bool { return member == skip || !member.running() })
}

// writable gives up quickly, as the server may be frozen while it is being asked.
func (s *Server) writable(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	readOnly, err := s.value(ctx, "SELECT @@read_only")
	return err == nil && (readOnly == "0" || readOnly == "OFF")
}

func (s *Server) value(ctx context.Context, query string) (value string, err error) {
	if err := s.db.QueryRowContext(ctx, query).Scan(&value); err != nil {
		return "", fmt.Errorf("%s: %.200s: %w", s.Addr, query, err)
	}
	return value, nil
}

func catchUp(ctx context.Context, source *Server, replicas ...*Server) error {
	position, err := source.value(ctx, dialects[source.Flavor].position)
	if err != nil {
		return err
	}
	for _, replica := range replicas {
		if err := replica.awaitPosition(ctx, position); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) awaitPosition(ctx context.Context, position string) error {
	query := fmt.Sprintf(dialects[s.Flavor].wait, position)
	return await(ctx, s.Addr+" to reach "+position, func(ctx context.Context) (bool, error) {
		result, err := s.value(ctx, query)
		if err != nil || result == "0" {
			return err == nil, err
		}
		_, err = s.replicaStatus(ctx) // broken replication would never get there
		return false, err
	})
}

// await polls until done reports true or fails.
func await(ctx context.Context, what string, done func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	for {
		ok, err := done(ctx)
		if err != nil {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
		if ok {
			return nil
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", what, context.Cause(ctx))
		}
	}
}
