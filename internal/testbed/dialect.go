package testbed

// A dialect is how a flavor spells its flags, and what replication needs.
type dialect struct {
	program string
	// These flags are added to those that the flavors share.
	serverFlags, storageFlags, replicationFlags []string

	readOnly string // the strictest variable, which is also a flag
	position string // selects all the GTIDs that a server has
	wait     string // takes a position and selects 0 once it is reached
	follow   string // takes a host, port, user and password
	delay    string // takes seconds

	// Columns of SHOW REPLICA STATUS.
	receiving, applying, received string
}

var dialects = map[Flavor]dialect{
	MariaDB: {
		program:          "mariadbd",
		storageFlags:     []string{"--innodb-log-file-size=32M"},
		replicationFlags: []string{"--log-slave-updates"},
		readOnly:         "read_only",
		position:         "SELECT @@gtid_binlog_pos",
		wait:             "SELECT MASTER_GTID_WAIT('%s', 0.2)",
		follow: "CHANGE MASTER TO MASTER_HOST='%s', MASTER_PORT=%s, MASTER_USER='%s', MASTER_PASSWORD='%s', " +
			"MASTER_CONNECT_RETRY=1, MASTER_USE_GTID=slave_pos",
		delay:     "CHANGE MASTER TO MASTER_DELAY=%d",
		receiving: "Slave_IO_Running", applying: "Slave_SQL_Running", received: "Gtid_IO_Pos",
	},
	MySQL: {
		program:      "mysqld",
		serverFlags:  []string{"--mysqlx=OFF"},
		storageFlags: []string{"--innodb-redo-log-capacity=32M"},
		// Several workers can be left with gaps by kill -9.
		replicationFlags: []string{"--log-replica-updates", "--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--replica-parallel-workers=1"},
		readOnly:         "super_read_only",
		position:         "SELECT @@gtid_executed",
		wait:             "SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', 0.2)",
		follow: "CHANGE REPLICATION SOURCE TO SOURCE_HOST='%s', SOURCE_PORT=%s, SOURCE_USER='%s', SOURCE_PASSWORD='%s', " +
			"SOURCE_CONNECT_RETRY=1, SOURCE_RETRY_COUNT=86400, SOURCE_AUTO_POSITION=1, GET_SOURCE_PUBLIC_KEY=1",
		delay:     "CHANGE REPLICATION SOURCE TO SOURCE_DELAY=%d",
		receiving: "Replica_IO_Running", applying: "Replica_SQL_Running", received: "Retrieved_Gtid_Set",
	},
}
