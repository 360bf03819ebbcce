package check

// A dialect is how a flavor spells what replication needs.
type dialect struct {
	status, statusPrivilege     string
	receiving, applying, behind string // columns of status
	position                    string
	wait                        string // takes a position and seconds, and selects whether it was reached

	// Parts of remedies.
	follow, semiSync, overrides string
}

var (
	mariaDB = &dialect{
		status: "SHOW ALL SLAVES STATUS", statusPrivilege: "SLAVE MONITOR",
		receiving: "Slave_IO_Running", applying: "Slave_SQL_Running", behind: "Seconds_Behind_Master",
		position:  "SELECT @@GLOBAL.gtid_binlog_pos",
		wait:      "SELECT MASTER_GTID_WAIT(?, ?) = 0",
		follow:    "CHANGE MASTER TO",
		semiSync:  "set rpl_semi_sync_master_enabled=ON and rpl_semi_sync_slave_enabled=ON on each server, then restart replication",
		overrides: "SUPER, READ_ONLY ADMIN",
	}
	mySQL = &dialect{
		status: "SHOW REPLICA STATUS", statusPrivilege: "REPLICATION CLIENT",
		receiving: "Replica_IO_Running", applying: "Replica_SQL_Running", behind: "Seconds_Behind_Source",
		position: "SELECT @@GLOBAL.gtid_executed",
		wait:     "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, ?) = 0",
		follow:   "CHANGE REPLICATION SOURCE TO",
		semiSync: "load the semisync_source and semisync_replica plugins, set rpl_semi_sync_source_enabled=ON and " +
			"rpl_semi_sync_replica_enabled=ON on each server, then restart replication",
		overrides: "SUPER, CONNECTION_ADMIN",
	}
)
