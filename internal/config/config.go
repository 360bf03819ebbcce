// Package config reads and validates carpool.yaml. Every value it returns has
// its defaults filled in, so the rest of the program never asks "was it set?".
package config

import (
	"crypto/tls"
	"time"
)

// Config is the whole file. A door whose section is absent is nil.
type Config struct {
	Network Network
	Log     Log
	Admin   *Admin
	MySQL   *MySQL
	KV      *KV
	Ingest  *Ingest
}

// Log configures the process's own log.
type Log struct {
	Level string // debug, info, warn or error
}

// Admin configures the HTTP API.
type Admin struct {
	Listen         []string
	User, Password string
	Profiles       Profiles
}

// Profiles says when profiles are saved. Without Dir none is, and a threshold of 0 is never crossed.
type Profiles struct {
	Dir                      string // Load makes it absolute
	CPUPercent, Memory, Keep int
}

// Network configures the core that every door runs on.
type Network struct {
	Loops      int    // event loops; 0 chooses by the number of cores
	Driver     string // auto, epoll (no io_uring) or portable
	TCPNoDelay bool
	BusyPoll   time.Duration
	Gather     time.Duration
}

// MySQL configures the MySQL door.
type MySQL struct {
	Listen                 []string // host:port, or unix:/path
	TLS                    ListenerTLS
	MergeReads             bool
	LocalInfile            bool
	MaxClients             int
	MaxPacket              int // bytes in one client command
	LoginTimeout           time.Duration
	PoolWaitTimeout        time.Duration
	StatementTimeout       time.Duration // 0 is no limit
	IdleTransactionTimeout time.Duration // 0 is no limit
	HealthInterval         time.Duration
	FailoverTimeout        time.Duration
	ReplicaWait            time.Duration
	CrossNodeLockWait      time.Duration
	RecoveryInterval       time.Duration
	DecisionRetention      time.Duration
	Online                 bool
	Allow                  []string // addresses and CIDR blocks; none allows all
	Block                  []string // statements, each standing for its shape
	MaxShapes              int
	QueryLog               QueryLog
	Users                  []User
	Nodes                  []Node
	GatherMaxRows          int
	SortMaxDisk            int
	DefaultNode            string
	Tables                 []Table
}

// KV configures the kv door.
type KV struct {
	Listen     []string
	TLS        ListenerTLS
	Password   string
	MaxClients int
	Dir        string // empty stores nothing; Load makes it absolute
	Fsync      string // always, everysec or no
	MaxMemory  int    // 0 is no limit
	Eviction   string
}

// QueryLog says which statements are logged, and where.
type QueryLog struct {
	Mode     string // LogOff, LogSlow or LogAll
	SlowTime time.Duration
	File     string // empty for standard error; Load makes it absolute
	Literals bool
}

// The values of query_log's mode.
const (
	LogOff  = "off"
	LogSlow = "slow"
	LogAll  = "all"
)

// User is an account that clients log in with.
type User struct {
	Name           string
	Password       string
	BackendAccount string // AccountOwn or AccountNode
	Consistency    string // Eventual, Session, Global or Primary
	Admin          bool
	MaxClients     int // 0 leaves only the door's limit
}

// ListenerTLS is how a door encrypts its clients' connections.
type ListenerTLS struct {
	Cert, Key string
	Required  bool
	Config    *tls.Config // made by Load; nil without Cert
}

// NodeTLS is how the proxy encrypts its connections to a node.
type NodeTLS struct {
	Enabled       bool
	CA, Cert, Key string
	ServerName    string
	Config        *tls.Config // made by Load; nil unless Enabled. See For.
}

// The values of a user's backend_account.
const (
	AccountOwn  = "own"
	AccountNode = "node"
)

// The values of a user's consistency: whose writes a read on a replica must see.
const (
	Eventual = "eventual"
	Session  = "session"
	Global   = "global"
	Primary  = "primary"
)

// Node is the servers that hold one part of the data, and the proxy's own account on them.
type Node struct {
	Name               string
	Primary            string // host:port, or unix:/path
	Replicas           []Replica
	Drained            []string // the addresses of those that get no new work
	Weight             int      // of the server at Primary, while it is a replica
	PrimaryWeight      int      // of whichever server is the primary
	MaxLag             time.Duration
	User               string
	Password           string
	TLS                NodeTLS
	MaxConnections     int
	ConnectTimeout     time.Duration
	ConnectionLifetime time.Duration
}

// Replica is a server that is expected to replicate, and may be promoted.
type Replica struct {
	Address string
	Weight  int
}

// Servers lists all of a node's servers, starting with the one that the file calls primary.
func (n *Node) Servers() []Replica { return append([]Replica{{n.Primary, n.Weight}}, n.Replicas...) }

// Table is the rule that spreads one logical table over the nodes.
type Table struct {
	Database string
	Name     string
	Key      string // empty for ByCopy
	By       string
	Nodes    []string  // never empty
	Shards   []int     // how many consecutive shards each of Nodes holds, unless it is dated or a copy
	Width    int       // the keys in each shard, for ByRange
	Periods  []Periods // what each of Nodes holds of a dated table; without it they take turns
	Window   int       // how many periods from today's a shard may create itself
	// AllowUnique accepts unique keys that hold only within each shard.
	AllowUnique bool
	// ExactKeys promises that a text key of ByKingshardHash is only ever spelled as it is stored.
	ExactKeys bool
	// TimeZone is that of a dated table whose key is Unix seconds or a TIMESTAMP. See Location.
	TimeZone string
}

// Periods are a run of shards, by the numbers in their names, such as 202601.
type Periods struct{ First, Last int }

// The values of a table's by.
const (
	ByHash  = "hash"
	ByRange = "range"
	ByYear  = "year"
	ByMonth = "month"
	ByDay   = "day"
	ByCopy  = "copy"
	// ByKingshardHash places rows where kingshard's hash rule does.
	ByKingshardHash = "kingshard_hash"
)
