// Package session speaks the MySQL protocol with one client: its login, its
// commands and its prepared statements. Package exec runs what they ask for.
package session

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/exec"
	"github.com/carpooldb/carpool/internal/mysql/meta/fleet"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Clients are numbered apart from a server's connections, and within what drivers keep in a signed integer.
const (
	firstID = 1 << 30
	lastID  = 1<<31 - 1
)

// A Host knows every client of a door. Every loop shares it.
type Host struct {
	loops     []*netloop.Loop
	oversight *exec.Oversight
	fleet     *fleet.Fleet
	era       atomic.Pointer[era]
	draining  atomic.Bool
	// These bound long commands while they run, and what clients keep in prepared statements.
	commands, statements allowance

	mu       sync.Mutex
	sessions map[uint32]*session
	owners   map[uint32]string // of those who have logged in
	perUser  map[string]int
	latestID uint32
	drained  chan struct{} // closed when the last client leaves a draining host
}

// NewHost returns a host with no clients. Configure must come before the first.
func NewHost(loops []*netloop.Loop, fleet *fleet.Fleet, oversight *exec.Oversight) *Host {
	return &Host{loops: loops, fleet: fleet, oversight: oversight, sessions: map[uint32]*session{}, owners: map[uint32]string{}, perUser: map[string]int{}, latestID: firstID}
}

// enrol numbers a new client, unless there are too many.
func (h *Host) enrol(s *session) error {
	if from, ok := s.Out.RemoteAddr().(*net.TCPAddr); ok && !h.oversight.Allows(from.AddrPort().Addr()) {
		return wire.Errorf(wire.CodeHostNotAllowed, "Host '%s' is not allowed to connect (carpool: allow)", from.IP)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.draining.Load() {
		return errShuttingDown
	}
	if limit := s.era.Config.MaxClients; len(h.sessions) >= limit {
		return wire.Errorf(wire.CodeTooManyConnections, "Too many connections (carpool: max_clients is %d)", limit)
	}
	for s.ID == 0 || h.sessions[s.ID] != nil {
		if h.latestID++; h.latestID > lastID {
			h.latestID = firstID
		}
		s.ID = h.latestID
	}
	h.sessions[s.ID] = s
	return nil
}

// admit counts a client as user's, unless that user has too many.
func (h *Host) admit(id uint32, user *config.User) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.disown(id)
	if user.MaxClients > 0 && h.perUser[user.Name] >= user.MaxClients {
		return wire.Errorf(wire.CodeUserLimit, "User '%s' has exceeded the 'max_clients' resource (current value: %d)", user.Name, user.MaxClients)
	}
	h.owners[id] = user.Name
	h.perUser[user.Name]++
	return nil
}

func (h *Host) disown(id uint32) {
	if user, ok := h.owners[id]; ok {
		h.perUser[user]--
		delete(h.owners, id)
	}
}

func (h *Host) remove(id uint32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.disown(id)
	delete(h.sessions, id)
	h.checkDrained()
}

func (h *Host) checkDrained() {
	if h.drained != nil && len(h.sessions) == 0 {
		close(h.drained)
		h.drained = nil
	}
}

// Kill stops a client's statement, or the client, for its own user or an admin.
func (h *Host) Kill(by *config.User, id uint64, queryOnly bool) (ours bool, err error) {
	if id < firstID || id > lastID {
		return false, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	s, owner := h.sessions[uint32(id)], h.owners[uint32(id)]
	switch {
	case s == nil:
		return true, wire.Errorf(wire.CodeUnknownThread, "Unknown thread id: %d", id)
	case owner != by.Name && !by.Admin:
		return true, wire.Errorf(wire.CodeNotOwner, "You are not owner of thread %d", id)
	}
	// Read now, so that a statement begun after the KILL is not hit.
	command := s.commands.Load()
	s.loop.Post(func() { s.kill(command, queryOnly) })
	return true, nil
}

// Drain closes each client once it is idle outside a transaction. The channel closes after the last.
func (h *Host) Drain() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.draining.Store(true)
	drained := make(chan struct{})
	h.drained = drained
	for _, s := range h.sessions {
		s.loop.Post(s.rest)
	}
	h.checkDrained()
	return drained
}
