package check

import (
	"context"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

// checkLogs checks the binlog settings of every server, since any of them may be promoted.
func (c *nodeCheck) checkLogs() {
	const consequence = "so a client that has written reads only from the primary"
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
