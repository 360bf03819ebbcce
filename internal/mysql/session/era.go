package session

import (
	"unique"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/exec"
	"github.com/carpooldb/carpool/internal/mysql/lease"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// An era is the time of one configuration. A client stays in its own for as long as it holds a connection.
type era struct {
	exec.Shared
	engines []*exec.Engine // by loop
	users   map[string]*config.User
	marks   map[string]*cluster.Marks // by user
}

// Configure begins an era. One goroutine at a time may call it.
func (h *Host) Configure(cfg *config.MySQL, nodes *lease.Cluster) {
	e := &era{
		Shared: exec.Shared{Config: cfg, Cluster: nodes, Fleet: h.fleet, Oversight: h.oversight, Killer: h, Log: nodes.Log, Loops: len(h.loops)},
		users:  map[string]*config.User{}, marks: map[string]*cluster.Marks{},
	}
	before := h.era.Load()
	for i, user := range cfg.Users {
		e.users[user.Name], e.marks[user.Name] = &cfg.Users[i], new(cluster.Marks)
		if before == nil {
			continue
		}
		if marks := before.marks[user.Name]; marks != nil {
			e.marks[user.Name] = marks
		}
	}
	for _, loop := range h.loops {
		e.engines = append(e.engines, exec.NewEngine(&e.Shared, loop))
	}
	h.era.Store(e)

	// Idle clients move now, so that they do not keep the caches of every past era.
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sessions {
		s.loop.Post(func() {
			if !s.busy && !s.closed {
				s.catchUp()
			}
		})
	}
}

// catchUp moves a client to the present era, if it can go. One whose user is gone goes on as it was.
func (s *session) catchUp() {
	now := s.host.era.Load()
	if now == s.era || s.Lease.Holds() {
		return
	}
	s.era = now
	s.Lease.Move(now.Cluster)
	if s.User != nil {
		s.become(s.User)
	}
}

// become takes the present era's settings for a user.
func (s *session) become(user *config.User) {
	marks := s.era.marks[user.Name]
	if marks != nil {
		user = s.era.users[user.Name]
	} else {
		marks = new(cluster.Marks)
	}
	s.User, s.Lease.Profiles = user, profiles(s.era.Config, user, s.login)
	s.Lease.SetConsistency(user.Consistency, marks)
}

// profiles returns how a client logs in to each node.
func profiles(cfg *config.MySQL, user *config.User, login wire.Login) []backend.Profile {
	profiles := make([]backend.Profile, len(cfg.Nodes))
	for i, node := range cfg.Nodes {
		account := backend.Login{User: user.Name, Password: user.Password, Capabilities: login.Capabilities & backend.LoginCapabilities, Collation: login.Collation}
		if user.BackendAccount == config.AccountNode {
			account.User, account.Password = node.User, node.Password
		}
		profiles[i] = unique.Make(account)
	}
	return profiles
}
