package login

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/carpooldb/carpool/internal/config"
)

const codeUnknownVariable = 1193

// A Server is one of a node's servers, after an attempt to log in.
type Server struct {
	Address string
	Err     error // if set, DB is nil
	DB      *sql.DB
	Grantee string
	Role    // not asked of a node's only server
}

// A Role is what a server says of its place in a node.
type Role struct {
	Writable bool
	// Grouped is set if it is configured for Group Replication.
	Grouped bool
	// GroupDenied is set if the account may not list the members. Then read_only alone decides.
	GroupDenied bool
	// Outside says why it is not online with a majority of its group, if it is not.
	Outside string

	groupPrimary bool
}

// Servers are those of one node, in the configuration's order.
type Servers []*Server

// OpenAll logs in to all of a node's servers at once.
func OpenAll(ctx context.Context, node config.Node, opts Options) Servers {
	var servers Servers
	var opening sync.WaitGroup
	for _, listed := range node.Servers() {
		s := &Server{Address: listed.Address}
		servers = append(servers, s)
		opening.Go(func() {
			if s.DB, s.Grantee, s.Err = Open(ctx, node, s.Address, opts); s.Err != nil || len(node.Replicas) == 0 {
				return
			}
			ctx, cancel := context.WithTimeout(ctx, node.ConnectTimeout)
			defer cancel()
			if s.Err = s.read(ctx, s.DB); s.Err != nil {
				s.Close()
				s.DB, s.Role = nil, Role{}
			}
		})
	}
	opening.Wait()
	return servers
}

// Close logs out, if there was a login.
func (s *Server) Close() {
	if s.DB != nil {
		_ = s.DB.Close()
	}
}

func (r *Role) read(ctx context.Context, db *sql.DB) error {
	if err := db.QueryRowContext(ctx, "SELECT @@GLOBAL.read_only+0 = 0").Scan(&r.Writable); err != nil {
		return err
	}
	var group sql.NullString
	err := db.QueryRowContext(ctx, "SELECT @@GLOBAL.group_replication_group_name").Scan(&group)
	if ServerCode(err) == codeUnknownVariable {
		return nil
	}
	if r.Grouped = group.String != ""; !r.Grouped {
		return err
	}
	_, members, err := Query(ctx, db, "SELECT MEMBER_ID = @@GLOBAL.server_uuid, MEMBER_STATE, MEMBER_ROLE FROM performance_schema.replication_group_members")
	if r.GroupDenied = ServerCode(err) != 0; r.GroupDenied {
		return nil
	}
	r.place(members)
	return err
}

// place takes a row for each member: whether it is this server, its state and its role.
func (r *Role) place(members [][]string) {
	state, role, reachable := "OFFLINE", "", 0
	for _, member := range members {
		if member[0] == "1" {
			state, role = member[1], member[2]
		}
		if member[1] != "UNREACHABLE" {
			reachable++
		}
	}
	switch {
	case state != "ONLINE":
		r.Outside = fmt.Sprintf("is %s in its group", state)
	case 2*reachable <= len(members):
		r.Outside = "cannot reach a majority of its group"
	default:
		r.groupPrimary = role == "PRIMARY"
	}
}

// Primary finds the server that the proxy would write to, by the rule of
// package topology. A node's only server is its primary, even with Err set.
func (servers Servers) Primary() (*Server, error) {
	if len(servers) == 1 {
		return servers[0], nil
	}
	grouped := slices.ContainsFunc(servers, func(s *Server) bool { return s.Grouped && !s.GroupDenied })
	var primary *Server
	var claims, states []string
	for _, s := range servers {
		if s.Writable && (s.groupPrimary || !grouped) {
			primary, claims = s, append(claims, s.Address)
		}
		states = append(states, s.Address+" "+s.whyNotPrimary())
	}
	switch len(claims) {
	case 0:
		return nil, errors.New("there is no primary: " + strings.Join(states, "; "))
	case 1:
		return primary, nil
	}
	return nil, errors.New(strings.Join(claims, " and ") + " each claim to be the primary; set read_only on all but one")
}

func (s *Server) whyNotPrimary() string {
	switch {
	case ServerCode(s.Err) != 0:
		return fmt.Sprintf("refuses the node's account: %v", s.Err)
	case s.Err != nil:
		return fmt.Sprintf("is unreachable: %v", s.Err)
	case s.Outside != "":
		return s.Outside
	case !s.Writable:
		return "is read-only"
	}
	return "is not its group's primary"
}
