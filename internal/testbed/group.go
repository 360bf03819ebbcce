package testbed

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

const groupSize = 3

// group is MySQL's Group Replication, which assigns the roles itself.
type group struct{}

// StartGroup returns a single-primary group of three MySQL servers. A member
// that is restarted or expelled stays read-only and outside until Rejoin.
func StartGroup(ctx context.Context, opts Options) (*Set, error) {
	s, err := startMembers(ctx, MySQL, groupSize, 0, slices.Concat(groupFlags, opts.Args))
	if err != nil {
		return nil, err
	}
	s.topology = group{}
	if err := formGroup(ctx, s); err != nil {
		s.Stop()
		return nil, fmt.Errorf("start a group: %w", err)
	}
	return s, nil
}

func formGroup(ctx context.Context, s *Set) error {
	// A group admits one member at a time, and one turned away waits seconds to try again.
	for i, member := range s.Members {
		if err := join(ctx, s, member, i == 0); err != nil {
			return err
		}
	}
	if err := awaitOnline(ctx, s.Members, s.Members...); err != nil {
		return err
	}
	_, err := s.Primary(ctx)
	return err
}

func (group) switchover(ctx context.Context, s *Set, from, to *Server) error {
	id, err := to.value(ctx, "SELECT @@server_uuid")
	if err != nil {
		return err
	}
	if _, err := from.value(ctx, "SELECT group_replication_set_as_primary('"+id+"')"); err != nil {
		return err
	}
	_, err = s.Primary(ctx)
	return err
}

func (group) rejoin(ctx context.Context, s *Set, member *Server) error {
	// A member that has just thawed may not know yet that it was expelled, so the others are asked.
	var inside bool
	err := await(ctx, "the group to keep or expel it", func(ctx context.Context) (bool, error) {
		primary, err := s.Primary(ctx)
		if err != nil {
			return false, err
		}
		own, err := memberState(ctx, member, member)
		if err != nil {
			return false, err
		}
		seen, err := memberState(ctx, primary, member)
		inside = own == "ONLINE" && seen == "ONLINE"
		// The group refuses a member while it still lists the previous incarnation.
		return inside || seen == "", err
	})
	if err != nil || inside {
		return err
	}
	if err := member.Exec(ctx, "STOP GROUP_REPLICATION"); err != nil {
		return err
	}
	if err := join(ctx, s, member, false); err != nil {
		return err
	}
	primary, err := s.Primary(ctx)
	if err != nil {
		return err
	}
	return awaitOnline(ctx, []*Server{member, primary}, member)
}

func join(ctx context.Context, s *Set, member *Server, bootstrap bool) error {
	var seeds []string
	for _, seed := range s.runningExcept(member) {
		if state, err := memberState(ctx, seed, seed); err == nil && state == "ONLINE" {
			seeds = append(seeds, seed.Addr)
		}
	}
	err := member.Exec(ctx,
		"SET GLOBAL group_replication_local_address = '"+member.Addr+"'",
		"SET GLOBAL group_replication_group_seeds = '"+strings.Join(seeds, ",")+"'",
		fmt.Sprint("SET GLOBAL group_replication_bootstrap_group = ", bootstrap),
		"START GROUP_REPLICATION USER = '"+AdminUser+"', PASSWORD = '"+AdminPassword+"'",
		"SET GLOBAL group_replication_bootstrap_group = OFF",
	)
	if err != nil {
		return fmt.Errorf("%w; log:\n%s", err, member.logTail())
	}
	if bootstrap {
		return awaitOnline(ctx, []*Server{member}, member) // the next member needs a seed
	}
	return nil
}

// awaitOnline waits until every observer sees every one of members ONLINE.
func awaitOnline(ctx context.Context, observers []*Server, members ...*Server) error {
	for _, observer := range observers {
		for _, member := range members {
			err := await(ctx, member.Addr+" to be ONLINE", func(ctx context.Context) (bool, error) {
				state, err := memberState(ctx, observer, member)
				if state == "ERROR" {
					err = fmt.Errorf("it left the group; log:\n%s", member.logTail())
				}
				return state == "ONLINE", err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// memberState is what observer knows of member, or "" if it lists no such member.
func memberState(ctx context.Context, observer, member *Server) (string, error) {
	return observer.value(ctx, "SELECT COALESCE(MAX(member_state), '') FROM performance_schema.replication_group_members "+
		"WHERE CONCAT(member_host, ':', member_port) = '"+member.Addr+"'")
}

func (s *Server) logTail() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.logTail()
}
