package check

import (
	"context"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

type serverSettings struct {
	version        string
	binlog         bool
	syncBinlog     int64
	flushAtCommit  int
	maxConnections int
}

func (c *nodeCheck) checkServer(ctx context.Context, own *account) {
	var s serverSettings
	err := own.db.QueryRowContext(ctx,
		"SELECT @@version, @@log_bin, @@sync_binlog, @@innodb_flush_log_at_trx_commit, @@max_connections").
		Scan(&s.version, &s.binlog, &s.syncBinlog, &s.flushAtCommit, &s.maxConnections)
	if err != nil {
		c.add(Failure, "reading the server's settings: %v", err)
		return
	}
	c.release = releaseOf(s.version)
	c.add(OK, "%s is %s, and the node's account %s logs in", c.node.Primary, c.release, own.name)
	c.judgeSettings(s)
}

func (c *nodeCheck) judgeSettings(s serverSettings) {
	if s.binlog && s.syncBinlog != 1 {
		c.add(Warning, "sync_binlog=%d: a power cut can drop acknowledged commits from the binlog; set it to 1", s.syncBinlog)
	}
	if s.flushAtCommit != 1 {
		c.add(Warning, "innodb_flush_log_at_trx_commit=%d: a crash can lose acknowledged commits; set it to 1", s.flushAtCommit)
	}
	pooled := 0
	for _, node := range c.cfg.Nodes {
		if node.Primary == c.node.Primary {
			pooled += node.MaxConnections
		}
	}
	// The proxy's own connections come on top, so an equal limit is too low.
	if pooled >= s.maxConnections {
		c.add(Warning, "the proxy may open %d connections to %s, plus its own, but the server has max_connections=%d",
			pooled, c.node.Primary, s.maxConnections)
	}
}

// releaseOf turns 10.11.6-MariaDB-log into MariaDB 10.11.6.
func releaseOf(version string) string {
	number, build, _ := strings.Cut(version, "-")
	if strings.Contains(build, "MariaDB") {
		return "MariaDB " + number
	}
	return "MySQL " + number
}

// compareReleases takes each node's release by name, empty if it is not known.
func compareReleases(nodes []config.Node, releases map[string]string) Report {
	var distinct, described []string
	for _, node := range nodes {
		release := releases[node.Name]
		if release == "" {
			continue
		}
		described = append(described, node.Name+" is "+release)
		if !slices.Contains(distinct, release) {
			distinct = append(distinct, release)
		}
	}
	if len(distinct) < 2 {
		return nil
	}
	return Report{{Level: Warning, Message: "the nodes differ in flavor or version, so an answer may depend on the shard: " +
		strings.Join(described, ", ")}}
}
