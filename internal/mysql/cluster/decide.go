package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster/gtid"
)

// About so many samples span max_lag.
const maxSamples = 100

var errSilent = errors.New("the server stopped answering its health checks")

// A sample is the primary's position at some moment.
type sample struct {
	position gtid.Set
	at       time.Duration
	tick     uint64
}

func (n *Node) addSample(s sample) {
	if len(n.samples) > 0 {
		latest := &n.samples[len(n.samples)-1]
		if latest.position.Contains(s.position) {
			latest.tick = s.tick
			return
		}
		if s.at-latest.at < n.node.MaxLag/maxSamples {
			return
		}
	}
	n.samples = append(n.samples, s)
	for len(n.samples) > 1 && s.at-n.samples[1].at > n.node.MaxLag+n.cfg.HealthInterval {
		n.samples = slices.Delete(n.samples, 0, 1)
	}
}

// decide draws a new view from the latest readings.
func (n *Node) decide() {
	before := n.view.Load()
	v := &view{cfg: n.cfg, node: n.node, members: n.members, latest: before.latest, since: before.since}
	if len(n.members) == 1 {
		v.primary = n.members[0]
	} else {
		n.elect(v, before)
	}
	switch {
	case v.primary != nil && v.primary != v.latest:
		v.latest, n.samples = v.primary, nil
	case v.primary == nil && (before.primary != nil || before.cfg == nil):
		v.since = n.home.Now()
	}
	if slices.Contains(n.members, v.latest) && (v.latest.failure == nil || v.primary != nil) {
		v.incumbent = v.latest
	}
	if v.drained = v.primary != nil && n.drained(v.primary); v.drained && !before.drained {
		v.since = n.home.Now()
	}
	if len(n.members) > 1 {
		n.rotate(v)
	}
	if v.outage != before.outage && v.outage != "" && !v.deciding {
		n.log.Warn("writes are held", "reason", v.outage)
	}
	n.view.Store(v)
	n.changed.Broadcast()
}

// elect finds the one server that claims to be the primary. A group's own verdict outranks read_only.
func (n *Node) elect(v, before *view) {
	grouped := slices.ContainsFunc(n.members, func(m *member) bool { return m.grouped })
	var claimants []*member
	var claims, states []string
	for _, m := range n.members {
		// A primary from before a reload keeps its place until it has been asked.
		if m.writable && (m.groupPrimary || !grouped) || !m.taken && m == before.primary {
			claimants, claims = append(claimants, m), append(claims, m.Address)
		}
		v.deciding = v.deciding || !m.taken
		states = append(states, m.Address+" "+m.whyNotPrimary())
	}
	switch {
	case len(claimants) > 1:
		v.disputed, v.outage = true, strings.Join(claims, " and ")+" each claim to be the primary; set read_only on all but one"
		v.incumbent, v.standIn = claimants[0], standIn(claimants, v.latest)
	case len(claimants) == 1 && (!v.deciding || claimants[0] == before.primary):
		v.primary, v.deciding = claimants[0], false
	default:
		v.outage = "there is no primary: " + strings.Join(states, "; ")
	}
}

// standIn returns the claimant that has every write made through the proxy, if that is clear.
func standIn(claimants []*member, latest *member) *member {
	if slices.Contains(claimants, latest) {
		return latest
	}
	sources := slices.DeleteFunc(claimants, func(m *member) bool { return m.stopped == "" })
	if latest != nil || len(sources) != 1 {
		return nil
	}
	return sources[0]
}

func (n *Node) drained(m *member) bool { return slices.Contains(n.node.Drained, m.Address) }

func (m *member) whyNotPrimary() string {
	switch {
	case !m.taken:
		return "has not answered yet"
	case backend.IsGone(m.failure):
		return "is unreachable"
	case m.failure != nil:
		return fmt.Sprintf("refuses the node's account: %v", m.failure)
	case !m.writable:
		return "is read-only"
	}
	return "is not its group's primary"
}

// rotate chooses the replicas that may answer reads.
func (n *Node) rotate(v *view) {
	if v.primary != nil && !v.drained {
		v.weight = n.node.PrimaryWeight
	}
	for _, m := range n.members {
		state := "primary"
		if m.unfit = ""; m != v.primary {
			state = n.whyNotReplica(m)
			m.unfit = state
		}
		if state == "" {
			if state = "replica"; m.weight > 0 && !n.drained(m) {
				v.rotation, v.weight = append(v.rotation, share{m, m.weight}), v.weight+m.weight
			}
		}
		// Work on a silent primary may yet finish, and has nowhere else to go.
		if backend.IsGone(m.failure) && m != v.latest && !m.severed {
			m.severed = true
			m.Sever(errSilent)
		}
		if state == m.reported || !m.taken || v.deciding {
			continue
		}
		switch m.reported = state; {
		case state == "primary" || state == "replica":
			n.log.Info("server in use", "server", m.Address, "role", state)
		case m.failure != nil:
			n.log.Warn("server out of use", "server", m.Address, "error", m.failure)
		default:
			n.log.Warn("server out of use", "server", m.Address, "reason", state)
		}
	}
}

func (n *Node) whyNotReplica(m *member) string {
	switch {
	case !m.taken || m.failure != nil:
		return m.whyNotPrimary()
	case m.stopped != "":
		return m.stopped
	case m.writable:
		return "it is not read-only"
	}
	lag, reached := m.lag, false
	for _, s := range n.samples {
		if !m.applied.Contains(s.position) {
			lag = max(lag, m.at-s.at)
			break
		}
		reached = true
		raise(&m.fresh, s.tick)
	}
	// Without the server's own account of itself, only positions can vouch for it.
	if m.lagged = lag; lag > n.node.MaxLag || m.denied != nil && !reached && m.fresh.Load() == 0 {
		return "it is further behind than max_lag"
	}
	return ""
}
