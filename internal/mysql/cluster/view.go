package cluster

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster/gtid"
	"github.com/carpooldb/carpool/internal/mysql/cluster/role"
)

// maxSamples is about how many samples are kept for one span of max_lag.
const maxSamples = 100

var errSilent = errors.New("the server stopped answering its health checks")

// A view is what the home loop last concluded about a node. It does not change once it is published.
type view struct {
	cfg     *config.MySQL
	node    *config.Node
	members []*member

	primary     *member // nil during an outage
	lastPrimary *member // the latest server to have been the primary
	describer   *member // answers for Describing: the primary, or the last one if it still answers, or a claimant
	reader      *member // while the primary is disputed, the claimant that may answer what a replica could

	disputed bool          // several servers claim to be the primary
	drained  bool          // the primary takes no new work
	pending  bool          // there is no primary, and some server has not been checked yet
	outage   string        // why there is no primary
	since    time.Duration // when the outage or the draining began

	rotation []share // the replicas that answer reads
	weight   int     // the sum of the weights of the rotation and the primary
	// oldestPosition is the primary's of about max_lag ago, or nil without GTIDs.
	oldestPosition *string
}

type share struct {
	*member
	weight int
}

// publishView makes a new view from the latest health checks.
func (n *Node) publishView() {
	before := n.view.Load()
	v := &view{cfg: n.cfg, node: n.node, members: n.members, lastPrimary: before.lastPrimary, since: before.since}
	v.elect(before.primary)
	switch {
	case v.primary != nil && v.primary != v.lastPrimary:
		v.lastPrimary = v.primary
		n.samples = nil
	case v.primary == nil && (before.primary != nil || before.cfg == nil):
		v.since = n.home.Now()
	}
	if slices.Contains(n.members, v.lastPrimary) && (v.lastPrimary.failure == nil || v.primary != nil) {
		v.describer = v.lastPrimary
	}
	v.drained = v.primary != nil && n.drained(v.primary)
	if v.drained && !before.drained {
		v.since = n.home.Now()
	}
	if len(n.members) > 1 {
		n.chooseReplicas(v)
	}
	if v.outage != before.outage && v.outage != "" && !v.pending {
		n.log.Warn("writes are held", "reason", v.outage)
	}
	n.view.Store(v)
	n.changed.Broadcast()
}

func (v *view) elect(previous *member) {
	candidates := make([]role.Candidate, len(v.members))
	for i, m := range v.members {
		candidates[i] = m.candidate()
		candidates[i].WasPrimary = m == previous
	}
	election := role.Elect(candidates)
	v.outage = election.Outage
	v.pending = election.Pending
	v.disputed = len(election.Claimants) > 1
	if election.Primary >= 0 {
		v.primary = v.members[election.Primary]
	} else if v.disputed {
		v.describer = v.members[election.Claimants[0]]
		v.reader = v.claimantWithAllWrites(election.Claimants)
	}
}

// claimantWithAllWrites returns the claimant that has every write made through the proxy, or nil if that is unclear.
// It is the last primary. If there has been none, it is the only claimant that does not replicate from another.
func (v *view) claimantWithAllWrites(claimants []int) *member {
	var found []*member
	for _, i := range claimants {
		if m := v.members[i]; m == v.lastPrimary || v.lastPrimary == nil && m.stopped != "" {
			found = append(found, m)
		}
	}
	if len(found) != 1 {
		return nil
	}
	return found[0]
}

func (m *member) candidate() role.Candidate {
	c := role.Candidate{Address: m.Address, Claim: m.claim, Pending: !m.checked}
	if backend.IsGone(m.failure) {
		c.Failure = "is unreachable"
	} else if m.failure != nil {
		c.Failure = "refuses the node's account: " + m.failure.Error()
	}
	return c
}

func (n *Node) drained(m *member) bool { return slices.Contains(n.node.Drained, m.Address) }

// chooseReplicas fills in the rotation, ends the connections of servers that have gone, and logs changes of state.
func (n *Node) chooseReplicas(v *view) {
	if v.primary != nil && !v.drained {
		v.weight = n.node.PrimaryWeight
	}
	if len(n.samples) > 0 {
		v.oldestPosition = new(n.samples[0].text)
	}
	for _, m := range n.members {
		use := "primary"
		m.unfit = ""
		if m != v.primary {
			use = "replica"
			m.unfit = n.judgeReplica(m)
			if m.unfit == "" && m.weight > 0 && !n.drained(m) {
				v.rotation = append(v.rotation, share{m, m.weight})
				v.weight += m.weight
			}
		}
		// The last primary keeps its connections: work on them may still finish, and has nowhere else to go.
		if backend.IsGone(m.failure) && m != v.lastPrimary && !m.severed {
			m.severed = true
			m.AbortAll(errSilent)
		}
		state := cmp.Or(m.unfit, use)
		if state == m.loggedState || !m.checked || v.pending {
			continue
		}
		m.loggedState = state
		switch {
		case m.unfit == "":
			n.log.Info("server in use", "server", m.Address, "role", use)
		case m.failure != nil:
			n.log.Warn("server out of use", "server", m.Address, "error", m.failure)
		default:
			n.log.Warn("server out of use", "server", m.Address, "reason", m.unfit)
		}
	}
}

// judgeReplica returns why a server may not answer reads, or "". It also updates the server's lag and reached mark.
// The lag is the greater of what the server reports and the age of the oldest sample that it lacks.
func (n *Node) judgeReplica(m *member) string {
	switch {
	case !m.checked || m.failure != nil:
		return m.candidate().WhyNotPrimary()
	case m.stopped != "":
		return m.stopped
	case m.claim.Writable:
		return "it is not read-only"
	}
	m.lag = m.reportedLag
	hasSample := false
	for _, s := range n.samples {
		if !m.applied.Contains(s.position) {
			m.lag = max(m.lag, m.checkedAt-s.at)
			break
		}
		hasSample = true
		raise(&m.progressOf(m.identity).reached, s.tick)
		raise(&m.reached, s.tick)
	}
	// If the account may not read the replica's status, only a position that it has reached shows that it replicates.
	unproven := m.denied != nil && !hasSample && m.reached.Load() == 0
	if m.lag > n.node.MaxLag || unproven {
		return "it is further behind than max_lag"
	}
	return ""
}

// A sample is the primary's position at one health check.
type sample struct {
	position gtid.Set
	text     string // the position as the server spells it
	at       time.Duration
	tick     uint64 // the position has every write whose mark is no later than this
}

// addSample keeps a bounded history of distinct positions, which reaches back a little further than max_lag.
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
