package config

import "time"

// The keys of the file, but for those in ingest.go. A new one needs a row here, a place in config.go and
// a row in docs/configuration.md.

const (
	maxClients = 1_000_000
	maxWeight  = 1_000_000
)

// Limits that changes at run time must keep too.
const (
	MaxReplicas = 32
	MaxRules    = 5000 // in each of allow and block
)

var fileSchema = &schema[Config]{finish: checkSinks, keys: []key[Config]{
	{name: "network", field: func(c *Config) field { return section[Network]{&c.Network, networkSchema} }},
	{name: "log", field: func(c *Config) field { return section[Log]{&c.Log, logSchema} }},
	{name: "admin", field: func(c *Config) field { return optionalSection[Admin]{&c.Admin, adminSchema} }},
	{name: "mysql", field: func(c *Config) field { return optionalSection[MySQL]{&c.MySQL, mysqlSchema} }},
	{name: "kv", field: func(c *Config) field { return optionalSection[KV]{&c.KV, kvSchema} }},
	{name: "ingest", field: func(c *Config) field { return optionalSection[Ingest]{&c.Ingest, ingestSchema} }},
}}

var networkSchema = &schema[Network]{keys: []key[Network]{
	{name: "loops", preset: "0", field: func(n *Network) field { return integer{&n.Loops, 0, 256} }},
	{name: "driver", preset: "auto", field: func(n *Network) field { return choice{&n.Driver, []string{"auto", "epoll", "portable"}} }},
	{name: "tcp_nodelay", preset: "true", field: func(n *Network) field { return boolean{&n.TCPNoDelay} }},
	{name: "busy_poll", preset: "200us", field: func(n *Network) field { return duration{&n.BusyPoll, 0, 10 * time.Millisecond} }},
	{name: "gather", preset: "50us", field: func(n *Network) field { return duration{&n.Gather, 0, time.Millisecond} }},
}}

var logSchema = &schema[Log]{keys: []key[Log]{
	{name: "level", preset: "info", field: func(l *Log) field { return choice{&l.Level, []string{"debug", "info", "warn", "error"}} }},
}}

var adminSchema = &schema[Admin]{finish: finishAdmin, keys: []key[Admin]{
	{name: "listen", preset: "127.0.0.1:9797", field: func(a *Admin) field { return textList{&a.Listen, listenAddress} }},
	{name: "user", preset: "admin", field: func(a *Admin) field { return text{&a.User, accountName} }},
	{name: "password", field: func(a *Admin) field { return secret{&a.Password} }},
	{name: "profiles", field: func(a *Admin) field { return section[Profiles]{&a.Profiles, profilesSchema} }},
}}

var profilesSchema = &schema[Profiles]{keys: []key[Profiles]{
	{name: "dir", field: func(p *Profiles) field { return text{&p.Dir, filePath} }},
	{name: "cpu_percent", preset: "80", field: func(p *Profiles) field { return integer{&p.CPUPercent, 0, 100} }},
	{name: "memory", preset: "0B", field: func(p *Profiles) field { return size{&p.Memory, 0, 16 << 40} }},
	{name: "keep", preset: "10", field: func(p *Profiles) field { return integer{&p.Keep, 1, 1000} }},
}}

var queryLogSchema = &schema[QueryLog]{keys: []key[QueryLog]{
	{name: "mode", preset: LogSlow, field: func(q *QueryLog) field { return choice{&q.Mode, []string{LogOff, LogSlow, LogAll}} }},
	{name: "slow_time", preset: "1s", field: func(q *QueryLog) field { return duration{&q.SlowTime, 0, 24 * time.Hour} }},
	{name: "file", field: func(q *QueryLog) field { return text{&q.File, filePath} }},
	{name: "literals", preset: "true", field: func(q *QueryLog) field { return boolean{&q.Literals} }},
}}

var mysqlSchema = &schema[MySQL]{finish: finishMySQL, keys: []key[MySQL]{
	{name: "listen", preset: "127.0.0.1:9696", field: func(m *MySQL) field { return textList{&m.Listen, listenAddress} }},
	{name: "tls", field: func(m *MySQL) field { return section[ListenerTLS]{&m.TLS, listenerTLSSchema} }},
	{name: "merge_reads", preset: "true", field: func(m *MySQL) field { return boolean{&m.MergeReads} }},
	{name: "local_infile", preset: "false", field: func(m *MySQL) field { return boolean{&m.LocalInfile} }},
	{name: "max_clients", preset: "20000", field: func(m *MySQL) field { return integer{&m.MaxClients, 1, maxClients} }},
	{name: "max_packet", preset: "64MiB", field: func(m *MySQL) field { return size{&m.MaxPacket, 1 << 10, 1 << 30} }},
	{name: "login_timeout", preset: "10s", field: func(m *MySQL) field { return timeout(&m.LoginTimeout) }},
	{name: "pool_wait_timeout", preset: "5s", field: func(m *MySQL) field { return timeout(&m.PoolWaitTimeout) }},
	{name: "statement_timeout", preset: "0s", field: func(m *MySQL) field { return optionalTimeout(&m.StatementTimeout) }},
	{name: "idle_transaction_timeout", preset: "0s", field: func(m *MySQL) field { return optionalTimeout(&m.IdleTransactionTimeout) }},
	{name: "gather_max_rows", preset: "250000", field: func(m *MySQL) field { return integer{&m.GatherMaxRows, 1, 100_000_000} }},
	{name: "sort_max_disk", preset: "16GiB", field: func(m *MySQL) field { return size{&m.SortMaxDisk, 0, 1 << 40} }},
	{name: "health_interval", preset: "500ms", field: func(m *MySQL) field { return duration{&m.HealthInterval, 10 * time.Millisecond, time.Minute} }},
	{name: "failover_timeout", preset: "10s", field: func(m *MySQL) field { return duration{&m.FailoverTimeout, 0, time.Hour} }},
	{name: "replica_wait", preset: "50ms", field: func(m *MySQL) field { return duration{&m.ReplicaWait, time.Millisecond, 5 * time.Second} }},
	{name: "cross_node_lock_wait", preset: "10s", field: func(m *MySQL) field { return duration{&m.CrossNodeLockWait, time.Second, 8760 * time.Hour} }},
	{name: "recovery_interval", preset: "2s", field: func(m *MySQL) field { return duration{&m.RecoveryInterval, 10 * time.Millisecond, time.Hour} }},
	{name: "decision_retention", preset: "1h", field: func(m *MySQL) field { return duration{&m.DecisionRetention, time.Second, 8760 * time.Hour} }},
	{name: "online", preset: "true", field: func(m *MySQL) field { return boolean{&m.Online} }},
	{name: "allow", field: func(m *MySQL) field { return textList{&m.Allow, clientRange} }},
	{name: "block", field: func(m *MySQL) field { return textList{&m.Block, blockedStatement} }},
	{name: "max_shapes", preset: "2000", field: func(m *MySQL) field { return integer{&m.MaxShapes, 0, 100_000} }},
	{name: "query_log", field: func(m *MySQL) field { return section[QueryLog]{&m.QueryLog, queryLogSchema} }},
	{name: "users", required: true, field: func(m *MySQL) field { return sectionList[User]{&m.Users, userSchema} }},
	{name: "nodes", required: true, field: func(m *MySQL) field { return sectionList[Node]{&m.Nodes, nodeSchema} }},
	{name: "default_node", field: func(m *MySQL) field { return text{&m.DefaultNode, nodeName} }},
	{name: "tables", field: func(m *MySQL) field { return sectionList[Table]{&m.Tables, tableSchema} }},
}}

var kvSchema = &schema[KV]{finish: finishKV, keys: []key[KV]{
	{name: "listen", preset: "127.0.0.1:6379", field: func(k *KV) field { return textList{&k.Listen, listenAddress} }},
	{name: "tls", field: func(k *KV) field { return section[ListenerTLS]{&k.TLS, listenerTLSSchema} }},
	{name: "password", field: func(k *KV) field { return secret{&k.Password} }},
	{name: "max_clients", preset: "20000", field: func(k *KV) field { return integer{&k.MaxClients, 1, maxClients} }},
	{name: "dir", field: func(k *KV) field { return text{&k.Dir, filePath} }},
	{name: "fsync", preset: "everysec", field: func(k *KV) field { return choice{&k.Fsync, []string{"always", "everysec", "no"}} }},
	{name: "max_memory", preset: "0B", field: func(k *KV) field { return size{&k.MaxMemory, 0, 1 << 44} }},
	{name: "eviction", preset: "noeviction", field: func(k *KV) field { return choice{&k.Eviction, evictionPolicies} }},
}}

var evictionPolicies = []string{
	"noeviction", "allkeys-lru", "allkeys-lfu", "allkeys-random", "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl",
}

var userSchema = &schema[User]{keys: []key[User]{
	{name: "name", required: true, field: func(u *User) field { return text{&u.Name, accountName} }},
	{name: "password", field: func(u *User) field { return secret{&u.Password} }},
	{name: "backend_account", preset: AccountOwn, field: func(u *User) field { return choice{&u.BackendAccount, []string{AccountOwn, AccountNode}} }},
	{name: "consistency", preset: Session, field: func(u *User) field { return choice{&u.Consistency, []string{Eventual, Session, Global, Primary}} }},
	{name: "admin", preset: "false", field: func(u *User) field { return boolean{&u.Admin} }},
	{name: "max_clients", preset: "0", field: func(u *User) field { return integer{&u.MaxClients, 0, maxClients} }},
}}

var listenerTLSSchema = &schema[ListenerTLS]{finish: finishListenerTLS, keys: []key[ListenerTLS]{
	{name: "cert", field: func(t *ListenerTLS) field { return text{&t.Cert, filePath} }},
	{name: "key", field: func(t *ListenerTLS) field { return text{&t.Key, filePath} }},
	{name: "required", preset: "false", field: func(t *ListenerTLS) field { return boolean{&t.Required} }},
}}

var nodeTLSSchema = &schema[NodeTLS]{finish: finishNodeTLS, keys: []key[NodeTLS]{
	{name: "enabled", field: func(t *NodeTLS) field { return boolean{&t.Enabled} }},
	{name: "ca", field: func(t *NodeTLS) field { return text{&t.CA, filePath} }},
	{name: "cert", field: func(t *NodeTLS) field { return text{&t.Cert, filePath} }},
	{name: "key", field: func(t *NodeTLS) field { return text{&t.Key, filePath} }},
	{name: "server_name", field: func(t *NodeTLS) field { return text{&t.ServerName, nameUpTo(253)} }},
}}

var replicaSchema = &schema[Replica]{shorthand: "address", keys: []key[Replica]{
	{name: "address", required: true, field: func(r *Replica) field { return text{&r.Address, serverAddress} }},
	{name: "weight", preset: "1", field: func(r *Replica) field { return integer{&r.Weight, 0, maxWeight} }},
}}

var nodeSchema = &schema[Node]{finish: finishNode, keys: []key[Node]{
	{name: "name", required: true, field: func(n *Node) field { return text{&n.Name, nodeName} }},
	{name: "primary", required: true, field: func(n *Node) field { return text{&n.Primary, serverAddress} }},
	{name: "replicas", field: func(n *Node) field { return sectionList[Replica]{&n.Replicas, replicaSchema} }},
	{name: "drained", field: func(n *Node) field { return textList{&n.Drained, serverAddress} }},
	{name: "weight", preset: "1", field: func(n *Node) field { return integer{&n.Weight, 0, maxWeight} }},
	{name: "primary_weight", preset: "0", field: func(n *Node) field { return integer{&n.PrimaryWeight, 0, maxWeight} }},
	{name: "max_lag", preset: "5s", field: func(n *Node) field { return duration{&n.MaxLag, 100 * time.Millisecond, 24 * time.Hour} }},
	{name: "user", field: func(n *Node) field { return text{&n.User, accountName} }},
	{name: "password", field: func(n *Node) field { return secret{&n.Password} }},
	{name: "tls", field: func(n *Node) field { return section[NodeTLS]{&n.TLS, nodeTLSSchema} }},
	{name: "max_connections", preset: "64", field: func(n *Node) field { return integer{&n.MaxConnections, 1, 100_000} }},
	{name: "connect_timeout", preset: "3s", field: func(n *Node) field { return timeout(&n.ConnectTimeout) }},
	{name: "connection_lifetime", preset: "1h", field: func(n *Node) field { return duration{&n.ConnectionLifetime, time.Millisecond, 8760 * time.Hour} }},
}}

var tableSchema = &schema[Table]{keys: []key[Table]{
	{name: "name", required: true, field: func(t *Table) field { return tableName{t} }},
	{name: "key", field: func(t *Table) field { return text{&t.Key, identifier} }},
	{name: "by", preset: ByHash, field: func(t *Table) field {
		return choice{&t.By, []string{ByHash, ByRange, ByYear, ByMonth, ByDay, ByCopy, ByKingshardHash}}
	}},
	{name: "shards", field: func(t *Table) field { return shardCounts{&t.Shards} }},
	{name: "nodes", field: func(t *Table) field { return textList{&t.Nodes, nodeName} }},
	{name: "width", field: func(t *Table) field { return count{integer{&t.Width, 1, 1_000_000_000_000_000}} }},
	{name: "periods", field: func(t *Table) field { return periodList{&t.Periods} }},
	{name: "window", field: func(t *Table) field { return count{integer{&t.Window, 1, 10_000}} }},
	{name: "allow_unique", preset: "false", field: func(t *Table) field { return boolean{&t.AllowUnique} }},
	{name: "exact_keys", field: func(t *Table) field { return flag{boolean{&t.ExactKeys}} }},
	{name: "time_zone", field: func(t *Table) field { return text{&t.TimeZone, timeZone} }},
}}

var (
	accountName = nameUpTo(128)
	nodeName    = nameUpTo(64)
	identifier  = nameUpTo(maxIdentifier)
)

func timeout(to *time.Duration) field { return duration{to, time.Millisecond, time.Hour} }

// optionalTimeout takes 0 for no limit.
func optionalTimeout(to *time.Duration) field { return duration{to, 0, 8760 * time.Hour} }
