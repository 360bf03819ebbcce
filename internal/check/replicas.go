package check

import (
	"context"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster/role"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

const (
	// maxLagWait keeps the check short when max_lag is long.
	maxLagWait = 5 * time.Second
	// minLagWait is above zero, because MySQL takes a timeout of zero to mean no limit.
	minLagWait = 10 * time.Millisecond
)

// answerSettings are the globals that can make two servers answer one query differently.
var answerSettings = []string{
	"time_zone", "system_time_zone", "lower_case_table_names", "character_set_server", "collation_server",
	"group_concat_max_len", "div_precision_increment", "lc_time_names",
}

// health is what a server reports about its own replication.
type health struct {
	denied  bool   // the node's account may not read the status
	stopped string // why it is not replicating, and the remedy
	lag     time.Duration
}

// readHealth asks what the proxy's health check asks.
func (s *server) readHealth(ctx context.Context) (h health, err error) {
	if s.claim.Grouped {
		if s.claim.Outside != "" {
			h.stopped = "it " + s.claim.Outside + "; its error log says why, and START GROUP_REPLICATION rejoins"
		}
		h.denied = s.claim.GroupDenied != nil
		return h, nil
	}
	status, err := role.ReadReplication(sqlclient.RoleConn(ctx, s.own.db), s.dialect() == mariaDB)
	switch {
	case sqlclient.ServerCode(err) == codePrivilegeDenied:
		return health{denied: true}, nil
	case status.Sources == 0:
		h.stopped = "it has no source; point it at the primary with " + s.dialect().follow
	case status.Stopped != "":
		h.stopped = status.Stopped + "; mend any error, then START REPLICA"
	}
	h.lag = status.Lag
	return h, err
}

func (c *nodeCheck) checkReplicas(ctx context.Context) {
	var position string
	if c.primary.hasGTIDs() {
		if err := c.primary.own.db.QueryRowContext(ctx, c.primary.dialect().position).Scan(&position); err != nil {
			c.add(Warning, "reading the position of %s: %v", c.primary.address, err)
		}
	}
	taken := time.Now()
	for _, s := range c.servers {
		h, err := s.readHealth(ctx)
		if h.denied { // this matters on the primary too, which may become a replica
			c.add(Warning, "the node's account %s cannot check the health of %s, so its lag and role are judged with less to go on: GRANT %s TO %s",
				s.own.name, s.address, s.healthPrivilege(), s.own.grantee)
		}
		if err == nil && s != c.primary {
			err = c.judgeReplica(ctx, s, h, position, taken)
		}
		if err != nil {
			c.add(Warning, "checking the replication of %s: %v", s.address, err)
		}
		c.compareWithPrimary(s)
	}
}

func (s *server) healthPrivilege() string {
	if s.claim.Grouped {
		return "SELECT ON performance_schema.replication_group_members"
	}
	return s.dialect().statusPrivilege + " ON *.*"
}

// judgeReplica reports whether a replica would get reads. position is the primary's at the time taken, or "" without GTIDs.
func (c *nodeCheck) judgeReplica(ctx context.Context, s *server, h health, position string, taken time.Time) error {
	late := h.lag > c.node.MaxLag
	// A group reports no lag, and a replica's figure leaves out what it has not received. So wait for the position.
	if !late && h.stopped == "" && position != "" && s.hasGTIDs() && s.dialect() == c.primary.dialect() {
		wait := max(min(c.node.MaxLag, maxLagWait)-time.Since(taken), minLagWait)
		var reached bool
		if err := s.own.db.QueryRowContext(ctx, s.dialect().wait, position, wait.Seconds()).Scan(&reached); err != nil {
			return err
		}
		if !reached && c.node.MaxLag > maxLagWait {
			c.add(Warning, "replica %s is more than %v behind, and gets no reads beyond max_lag (%v)", s.address, maxLagWait, c.node.MaxLag)
			return nil
		}
		late = !reached
	}
	switch {
	case h.stopped != "":
		c.add(Warning, "replica %s is not replicating, so it gets no reads: %s", s.address, h.stopped)
	case s.claim.Writable:
		c.add(Warning, "replica %s is not read-only, so it gets no reads; set read_only=ON", s.address)
	case late:
		c.add(Warning, "replica %s is further behind than max_lag (%v), so it gets no reads; let it catch up, or raise max_lag", s.address, c.node.MaxLag)
	case !h.denied:
		c.add(OK, "replica %s is replicating, within max_lag", s.address)
	}
	return nil
}

func (c *nodeCheck) compareWithPrimary(s *server) {
	const consequence = "so an answer may depend on the server"
	if s.release() != c.primary.release() {
		c.add(Warning, "replica %s is %s and its primary is %s, %s; run one version on both", s.address, s.release(), c.primary.release(), consequence)
	}
	for _, name := range answerSettings {
		got, want := s.globals[name], c.primary.globals[name]
		if got != want {
			c.add(Warning, "replica %s has %s=%s, unlike its primary, %s; set it to %s", s.address, name, got, consequence, want)
		}
	}
}

// checkLogs checks the binlog settings of every server, since any of them may be promoted.
func (c *nodeCheck) checkLogs() {
	const consequence = "so replicas cannot be shown to be up to date, and the primary answers reads"
	for _, s := range c.servers {
		switch {
		case !s.on("log_bin"):
			c.add(Warning, "%s has no binlog, %s; start it with log_bin", s.address, consequence)
		case !s.hasGTIDs():
			c.add(Warning, "%s has gtid_mode=%s, %s; set enforce_gtid_consistency=ON and gtid_mode=ON", s.address, s.globals["gtid_mode"], consequence)
		}
		if s.dialect() == mariaDB && !s.on("log_slave_updates") {
			c.add(Warning, "%s does not log what it replicates, so once promoted it cannot bring other replicas up to date; start it with log_slave_updates", s.address)
		}
	}
}

// checkAcknowledgement warns if a failover could lose commits. It reads the status of semi-synchronous replication
// and not its setting, because a primary that has timed out waiting for a replica goes on without one.
func (c *nodeCheck) checkAcknowledgement(ctx context.Context) {
	if c.primary.claim.Grouped {
		return
	}
	status, err := c.primary.own.show(ctx, "SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync%'")
	if err != nil {
		c.add(Warning, "reading the status of %s: %v", c.primary.address, err)
		return
	}
	// MySQL has a plugin under each name.
	for _, prefix := range []string{"rpl_semi_sync_source", "rpl_semi_sync_master"} {
		if status[prefix+"_status"] == "ON" && status[prefix+"_clients"] != "0" {
			if c.primary.globals[prefix+"_wait_point"] == "AFTER_COMMIT" {
				c.add(Warning, "%s shows a commit to others before a replica has it, so a failover can lose what they read, "+
					"or an event whose resend was acknowledged: SET GLOBAL %s_wait_point = AFTER_SYNC", c.primary.address, prefix)
			}
			return
		}
	}
	c.add(Warning, "%s commits without a replica's semi-synchronous acknowledgement, so a failover can lose acknowledged commits; %s",
		c.primary.address, c.primary.dialect().semiSync)
}

// checkBoundByReadOnly warns if an account that runs clients' statements could write on a demoted primary.
func (c *nodeCheck) checkBoundByReadOnly(ctx context.Context, a *account) error {
	if c.primary == nil || len(c.node.Replicas) == 0 {
		return nil
	}
	replicas := c.replicas()
	if len(replicas) > 0 && !slices.ContainsFunc(replicas, func(s *server) bool { return !s.on("super_read_only") }) {
		return nil
	}
	grants, err := a.grants(ctx)
	if slices.ContainsFunc(grants, backend.OverridesReadOnly) {
		c.add(Warning, "%s can write to %s in spite of read_only, so the proxy checks that before each write, "+
			"which costs a round trip and leaves a small window: REVOKE %s ON *.* FROM %s",
			a.name, c.primary.address, c.primary.dialect().overrides, a.grantee)
	}
	return err
}

// checkRecovery tries XA RECOVER on every server. The proxy also runs it on replicas, before it purges a decision.
func (c *nodeCheck) checkRecovery(ctx context.Context) {
	for _, s := range c.servers {
		_, _, err := sqlclient.Query(ctx, s.own.db, "XA RECOVER")
		if err == nil {
			continue
		}
		const cannot = "the node's account %s cannot run XA RECOVER on %s, so transactions in doubt would never be finished"
		if code := sqlclient.ServerCode(err); code == codeXAFailed || code == codePrivilegeDenied {
			c.add(Failure, cannot+": GRANT XA_RECOVER_ADMIN ON *.* TO %s", s.own.name, s.address, s.own.grantee)
		} else {
			c.add(Failure, cannot+": %v", s.own.name, s.address, err)
		}
	}
}
