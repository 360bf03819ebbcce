package command

import (
	"maps"
	"slices"
)

// A kind of subscription has names of its own.
type kind int

const (
	channelKind kind = iota
	patternKind
	shardKind
	monitorKind // whose only name is empty
	kinds
)

var kindPrefixes = [kinds]string{"", "p", "s"}

const subscribing = noScript | whileListening

var pubSubCommands = []command{
	{name: "subscribe", arity: -2, flags: subscribing, run: channelKind.subscribe},
	{name: "psubscribe", arity: -2, flags: subscribing, run: patternKind.subscribe},
	{name: "ssubscribe", arity: -2, flags: subscribing | noMulti, run: shardKind.subscribe},
	{name: "unsubscribe", arity: -1, flags: subscribing, run: channelKind.unsubscribe},
	{name: "punsubscribe", arity: -1, flags: subscribing, run: patternKind.unsubscribe},
	{name: "sunsubscribe", arity: -1, flags: subscribing, run: shardKind.unsubscribe},
	{name: "publish", arity: 3, flags: fast, run: channelKind.publish},
	{name: "spublish", arity: 3, flags: fast, run: shardKind.publish},
	{name: "pubsub|channels", arity: -2, run: channelKind.list},
	{name: "pubsub|shardchannels", arity: -2, run: shardKind.list},
	{name: "pubsub|numsub", arity: -2, run: channelKind.count},
	{name: "pubsub|shardnumsub", arity: -2, run: shardKind.count},
	{name: "pubsub|numpat", arity: 2, run: countPatterns},
}

func (c *Client) listening() bool {
	return len(c.subscriptions[channelKind])+len(c.subscriptions[patternKind])+len(c.subscriptions[shardKind]) > 0
}

// confirm takes a nil name if there was nothing to unsubscribe from.
func (k kind) confirm(c *Call, verb string, name []byte) {
	own, start := &c.client.subscriptions, len(c.B)
	c.Push(3)
	if c.Text(kindPrefixes[k] + verb); name == nil {
		c.Null()
	} else {
		c.Bulk(name)
	}
	if k == shardKind {
		c.Int(len(own[shardKind]))
	} else {
		c.Int(len(own[channelKind]) + len(own[patternKind]))
	}
	if c.client.muted() { // CLIENT REPLY drops no push
		c.client.deliver(c.B[start:])
	}
}

func (k kind) subscribe(c *Call) error {
	if len(c.client.subscriptions[k])+len(c.args[1:]) > maxNames || c.client.subscribedBytes+totalBytes(c.args[1:]) > maxNameBytes {
		return errorf("a client can have %d subscriptions of a kind, of %d bytes in all", maxNames, maxNameBytes)
	}
	for _, name := range c.args[1:] {
		c.srv.channels.add(k, string(name), c.client)
		k.confirm(c, "subscribe", append([]byte{}, name...))
	}
	return nil
}

func (k kind) unsubscribe(c *Call) error {
	names := slices.Sorted(maps.Keys(c.client.subscriptions[k]))
	if len(c.args) > 1 {
		names = nil
		for _, name := range c.args[1:] {
			names = append(names, string(name))
		}
	}
	for _, name := range names {
		c.srv.channels.remove(k, name, c.client)
		c.flushMail() // so that no message follows the end of its subscription
		k.confirm(c, "unsubscribe", append([]byte{}, name...))
	}
	if len(names) == 0 {
		k.confirm(c, "unsubscribe", nil)
	}
	return nil
}

func (k kind) publish(c *Call) error {
	c.Int(c.srv.channels.publish(k, c.args[1], c.args[2]))
	return nil
}

func (k kind) list(c *Call) error {
	if len(c.args) > 3 {
		return errSubcommand(c)
	}
	ch := &c.srv.channels
	ch.RLock()
	names := slices.Sorted(maps.Keys(ch.subscribers[k]))
	ch.RUnlock()
	c.Texts(slices.DeleteFunc(names, func(name string) bool { return len(c.args) == 3 && !matches(c.args[2], []byte(name)) })...)
	return nil
}

func (k kind) count(c *Call) error {
	ch := &c.srv.channels
	ch.RLock()
	defer ch.RUnlock()
	c.Array(2 * len(c.args[2:]))
	for _, name := range c.args[2:] {
		c.Bulk(name)
		c.Int(len(ch.subscribers[k][string(name)]))
	}
	return nil
}

func countPatterns(c *Call) error {
	c.Int(c.srv.channels.names(patternKind))
	return nil
}
