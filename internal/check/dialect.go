package check

// A dialect holds the replication statements and names in which MariaDB and MySQL differ.
type dialect struct {
	position string // selects the primary's position
	wait     string // takes a position and seconds, and selects whether the position was reached

	// These are parts of the remedies that findings suggest.
	statusPrivilege, follow, semiSync, overrides string
}

var (
	mariaDB = &dialect{
		statusPrivilege: "SLAVE MONITOR",
		position:        "SELECT @@GLOBAL.gtid_binlog_pos",
		wait:            "SELECT MASTER_GTID_WAIT(?, ?) = 0",
		follow:          "CHANGE MASTER TO",
		semiSync:        "set rpl_semi_sync_master_enabled=ON and rpl_semi_sync_slave_enabled=ON on each server, then restart replication",
		overrides:       "SUPER, READ_ONLY ADMIN",
	}
	mySQL = &dialect{
		statusPrivilege: "REPLICATION CLIENT",
		position:        "SELECT @@GLOBAL.gtid_executed",
		wait:            "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, ?) = 0",
		follow:          "CHANGE REPLICATION SOURCE TO",
		semiSync: "load the semisync_source and semisync_replica plugins, set rpl_semi_sync_source_enabled=ON and " +
			"rpl_semi_sync_replica_enabled=ON on each server, then restart replication",
		overrides: "SUPER, CONNECTION_ADMIN",
	}
)
