package command

import (
	"runtime/debug"
	"strconv"
	"time"

	"github.com/carpooldb/carpool/internal/kv/store"
)

const (
	noReplication = "replication is not supported"
	noCluster     = "This instance has cluster support disabled"
)

var serverCommands = []command{
	{name: "info", arity: -1, flags: everyStripe, run: info},
	{name: "time", arity: 1, flags: fast, run: serverTime},
	{name: "role", arity: 1, flags: fast | noScript, run: replyWith(replyArray{"master", 0, replyArray{}})},
	{name: "monitor", arity: 1, flags: noScript | noMulti | admin, run: startMonitor},
	{name: "config|get", arity: -3, flags: noScript | admin, run: configGet},
	{name: "config|set", arity: -4, flags: noScript | hidesArgs | admin, run: configSet},
	{name: "config|resetstat", arity: 2, flags: noScript | admin, run: configResetstat},
	{name: "config|rewrite", arity: 2, flags: noScript | admin, run: refuse("CONFIG REWRITE is not supported; edit carpool's file")},
	{name: "command", arity: -1, run: commandInfo},
	{name: "command|info", arity: -2, run: commandInfo},
	{name: "command|docs", arity: -2, run: commandDocs},
	{name: "command|count", arity: 2, run: func(c *Call) error { return replyWith(len(c.srv.table.byName))(c) }},
	{name: "command|list", arity: -2, run: commandList},
	{name: "command|getkeys", arity: -3, run: commandGetkeys},
	{name: "slowlog|get", arity: -2, flags: admin, run: slowlogGet},
	{name: "slowlog|len", arity: 2, flags: admin, run: slowlogLen},
	{name: "slowlog|reset", arity: 2, flags: admin, run: slowlogReset},
	{name: "latency|latest", arity: 2, flags: admin, run: replyWith(replyArray{})},
	{name: "latency|history", arity: 3, flags: admin, run: replyWith(replyArray{})},
	{name: "latency|histogram", arity: -2, flags: admin, run: replyWith(replyMap{})},
	{name: "latency|reset", arity: -2, flags: admin, run: replyWith(0)},
	{name: "memory|usage", arity: -3, keys: secondArg, run: inspecting(memoryUsage)},
	{name: "memory|stats", arity: 2, flags: everyStripe, run: memoryStats},
	{name: "memory|purge", arity: 2, flags: background | noScript, run: memoryPurge},
	{name: "module|list", arity: 2, flags: noScript | admin, run: replyWith(replyArray{})},
	{name: "acl|whoami", arity: 2, flags: noScript, run: replyWith(defaultUser)},
	{name: "acl|users", arity: 2, flags: noScript | admin, run: replyWith(replyArray{defaultUser})},
	{name: "wait", arity: 3, flags: noScript, run: wait},

	{name: "replicaof", arity: 3, flags: noScript | admin, run: refuse(noReplication)},
	{name: "slaveof", arity: 3, flags: noScript | admin, run: refuse(noReplication)},
	{name: "sync", arity: 1, flags: noScript | admin, run: refuse(noReplication)},
	{name: "psync", arity: -3, flags: noScript | admin, run: refuse(noReplication)},
	{name: "replconf", arity: -1, flags: noScript | admin, run: refuse(noReplication)},
	{name: "failover", arity: -1, flags: noScript | admin, run: refuse(noReplication)},
	{name: "waitaof", arity: 4, flags: noScript, run: refuse("WAITAOF is not supported; use fsync: always")},
	{name: "migrate", arity: -6, flags: hidesArgs, run: refuse("MIGRATE is not supported; use DUMP and RESTORE")},
	{name: "debug", arity: -2, flags: noScript | admin, run: refuse("DEBUG command not allowed")},
	{name: "cluster", arity: -2, run: refuse(noCluster)},
	{name: "readonly", arity: 1, run: refuse(noCluster)},
	{name: "readwrite", arity: 1, run: refuse(noCluster)},
	{name: "asking", arity: 1, run: refuse(noCluster)},
}

func refuse(reason string) func(*Call) error {
	return func(*Call) error { return errorf("%s", reason) }
}

// replyWith makes a handler that only writes the given reply.
func replyWith(reply any) func(*Call) error {
	return func(c *Call) error {
		c.write(reply)
		return nil
	}
}

func serverTime(c *Call) error {
	now := time.Now()
	c.Texts(strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond()/1000))
	return nil
}

func wait(c *Call) error {
	replicas, err := c.intArg(1)
	timeout, timeoutErr := c.intArg(2)
	switch {
	case err != nil:
		return err
	case timeoutErr != nil:
		return errorf("timeout is not an integer or out of range")
	case timeout < 0:
		return errorf("timeout is negative")
	case replicas > 0:
		return errorf(noReplication)
	}
	c.Int(0)
	return nil
}

func memoryUsage(c *Call, _ store.Item, usage store.Usage) error {
	if len(c.args) != 3 && (len(c.args) != 5 || !c.is(3, "samples")) {
		return errSyntax
	}
	c.Int(usage.Bytes)
	return nil
}

func memoryStats(c *Call) error {
	used := c.srv.Used()
	keys := 0
	for db := range store.Databases {
		n, _ := c.tx.Size(db)
		keys += n
	}
	c.write(replyMap{
		"peak.allocated", c.srv.notePeak(), "total.allocated", used,
		"keys.count", keys, "keys.bytes-per-key", used / int64(max(keys, 1)), "dataset.bytes", used,
	})
	return nil
}

func memoryPurge(c *Call) error {
	debug.FreeOSMemory()
	c.OK()
	return nil
}
