// Package config reads and validates carpool.yaml. Every value it returns has
// its defaults filled in, so the rest of the program never asks "was it set?".
package config

import "time"

// Config is the whole file. A door whose section is absent is nil.
type Config struct {
	Network Network
	MySQL   *MySQL
}

// Network configures the core that every door runs on.
type Network struct {
	Loops      int    // event loops; 0 chooses by the number of cores
	Driver     string // auto, epoll (no io_uring) or portable
	TCPNoDelay bool
}

// MySQL configures the MySQL door.
type MySQL struct {
	Listen          []string // host:port, or unix:/path
	MergeReads      bool
	MaxPacket       int // bytes in one client command
	LoginTimeout    time.Duration
	PoolWaitTimeout time.Duration
	Users           []User
	Nodes           []Node
	DefaultNode     string
	Tables          []Table
}

// User is an account that clients log in with.
type User struct {
	Name           string
	Password       string
	BackendAccount string // AccountOwn or AccountNode
}

// The values of a user's backend_account.
const (
	AccountOwn  = "own"
	AccountNode = "node"
)

// Node is a server that holds data, and the proxy's own account on it.
type Node struct {
	Name               string
	Primary            string // host:port, or unix:/path
	User               string
	Password           string
	MaxConnections     int
	ConnectTimeout     time.Duration
	ConnectionLifetime time.Duration
}

// Table is the rule that spreads one logical table over the nodes.
type Table struct {
	Database string
	Name     string
	Key      string
	By       string   // ByHash
	Nodes    []string // never empty
	Shards   []int    // how many consecutive shards each of Nodes holds
}

// ByHash places a row by its key modulo the number of shards.
const ByHash = "hash"
