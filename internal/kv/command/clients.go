package command

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

var clientCommands = []command{
	{name: "client|id", arity: 2, flags: noScript | fast, run: clientID},
	{name: "client|getname", arity: 2, flags: noScript | fast, run: clientGetname},
	{name: "client|setname", arity: 3, flags: noScript | fast, run: clientSetname},
	{name: "client|setinfo", arity: 4, flags: noScript | fast, run: clientSetinfo},
	{name: "client|info", arity: 2, flags: noScript, run: clientInfo},
	{name: "client|list", arity: -2, flags: noScript | aside | admin, run: clientList},
	{name: "client|kill", arity: -3, flags: noScript | aside | admin, run: clientKill},
	{name: "client|unblock", arity: -3, flags: noScript | aside | admin, run: clientUnblock},
	{name: "client|reply", arity: 3, flags: noScript | noMulti, run: clientReply},
	{name: "client|no-evict", arity: 3, flags: noScript | admin, run: clientNoEvict},
	{name: "client|getredir", arity: 2, flags: noScript, run: answering(-1)},
	{name: "client|tracking", arity: -3, flags: noScript, run: clientTracking},
	{name: "client|pause", arity: -3, flags: noScript | admin, run: refusing("CLIENT PAUSE is not supported")},
}

func answering(n int) func(*Call) error {
	return func(c *Call) error {
		c.Int(n)
		return nil
	}
}

func clientID(c *Call) error { return answering(int(c.client.ID))(c) }

func clientGetname(c *Call) error {
	if c.client.name == "" {
		c.Null()
	} else {
		c.Text(c.client.name)
	}
	return nil
}

func clientSetname(c *Call) error {
	if !isPrintable(c.args[2]) {
		return errBadName
	}
	c.client.name = string(c.args[2])
	c.OK()
	return nil
}

func clientSetinfo(c *Call) error {
	field := map[string]*string{"lib-name": &c.client.libraryName, "lib-ver": &c.client.libVersion}[strings.ToLower(string(c.args[2]))]
	switch {
	case field == nil:
		return errorf("Unrecognized option '%s'", c.args[2])
	case !isPrintable(c.args[3]):
		return errorf("%s cannot contain spaces, newlines or special characters.", c.args[2])
	}
	*field = string(c.args[3])
	c.OK()
	return nil
}

// A clientRow is what others may know of a client.
type clientRow struct {
	*Client
	kind, line string
}

// describe says little of a client whose command is running elsewhere, unless that is the caller.
func (c *Call) describe(client *Client) clientRow {
	state := client
	if client.detached && client != c.client {
		state = &Client{connectedAt: client.connectedAt, activeAt: c.tx.Now}
	}
	row, flags, queued, latest, protocol := clientRow{Client: client, kind: "normal"}, "", -1, "NULL", 2
	if state.listening() {
		row.kind, flags = "pubsub", "P"
	}
	if state.queue != nil {
		flags, queued = flags+"x", len(state.queue.commands)
	}
	if state.waiter != nil {
		flags += "b"
	}
	if state.latest != nil {
		latest = state.latest.name
	}
	if client.v3.Load() {
		protocol = 3
	}
	remote, local := client.link.Addrs()
	row.line = fmt.Sprintf("id=%d addr=%s laddr=%s fd=0 name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=%d ssub=%d multi=%d "+
		"qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll=0 omem=0 tot-mem=0 events=r cmd=%s user=default redir=-1 resp=%d lib-name=%s lib-ver=%s\n",
		client.ID, remote, local, state.name, max(c.tx.Now-state.connectedAt, 0)/1000, max(c.tx.Now-state.activeAt, 0)/1000, cmp.Or(flags, "N"), state.db,
		len(state.subscriptions[channelKind]), len(state.subscriptions[patternKind]), len(state.subscriptions[shardKind]), queued,
		latest, protocol, state.libraryName, state.libVersion)
	return row
}

func (c *Call) clientRows() []clientRow {
	rows := map[int64]clientRow{}
	c.srv.Host.EachClient(func(client *Client) { rows[client.ID] = c.describe(client) })
	return slices.SortedFunc(maps.Values(rows), func(a, b clientRow) int { return cmp.Compare(a.ID, b.ID) })
}

func clientInfo(c *Call) error {
	c.Verbatim(c.describe(c.client).line)
	return nil
}

// clientFilter reads a filter's name at i, and its value after it.
func (c *Call) clientFilter(i int) (func(clientRow) bool, error) {
	value := string(c.args[i+1])
	switch kind := strings.ToLower(value); {
	case c.is(i, "id"):
		id, err := c.rangeArg(i+1, 1, 1<<63-1, errorf("client-id should be greater than 0"))
		return func(r clientRow) bool { return r.ID == id }, err
	case c.is(i, "type") && !slices.Contains([]string{"normal", "pubsub", "master", "replica", "slave"}, kind):
		return nil, errorf("Unknown client type '%s'", value)
	case c.is(i, "type"):
		return func(r clientRow) bool { return r.kind == kind }, nil
	case c.is(i, "addr"), c.is(i, "laddr"):
		field := " " + strings.ToLower(string(c.args[i])) + "=" + value + " "
		return func(r clientRow) bool { return strings.Contains(r.line, field) }, nil
	case c.is(i, "user") && value != defaultUser:
		return nil, errorf("No such user '%s'", value)
	case c.is(i, "user"), c.is(i, "skipme") && (kind == "yes" || kind == "no"):
		return func(clientRow) bool { return true }, nil
	}
	return nil, errSyntax
}

func clientList(c *Call) (err error) {
	wanted := func(clientRow) bool { return true }
	switch {
	case len(c.args) == 4 && c.is(2, "type"):
		wanted, err = c.clientFilter(2)
	case len(c.args) > 3 && c.is(2, "id"):
		ids := map[int64]bool{}
		for i := 3; i < len(c.args); i++ {
			id, err := c.intArg(i)
			if err != nil {
				return errorf("Invalid client ID")
			}
			ids[id] = true
		}
		wanted = func(r clientRow) bool { return ids[r.ID] }
	case len(c.args) > 2:
		err = errSyntax
	}
	if err != nil {
		return err
	}
	var lines strings.Builder
	for _, row := range c.clientRows() {
		if wanted(row) {
			lines.WriteString(row.line)
		}
	}
	c.Verbatim(lines.String())
	return nil
}

func clientKill(c *Call) error {
	oldForm := len(c.args) == 3
	if oldForm {
		c.args = [][]byte{c.args[0], c.args[1], []byte("addr"), c.args[2]}
	} else if len(c.args)%2 != 0 {
		return errSyntax
	}
	rows, sparesSelf := c.clientRows(), !oldForm
	for i := 2; i < len(c.args); i += 2 {
		wanted, err := c.clientFilter(i)
		if err != nil {
			return err
		}
		if rows = slices.DeleteFunc(rows, func(r clientRow) bool { return !wanted(r) }); c.is(i, "skipme") {
			sparesSelf = c.is(i+1, "yes")
		}
	}
	rows = slices.DeleteFunc(rows, func(r clientRow) bool { return sparesSelf && r.Client == c.client })
	killed := map[*Client]bool{}
	for _, row := range rows {
		if killed[row.Client] = row.Client != c.client; killed[row.Client] {
			row.link.Kill()
		} else {
			row.Leaving = true
		}
	}
	c.srv.Host.EachClient(func(client *Client) { // so that nothing pushed after the reply is popped for them
		if killed[client] {
			c.Unblock(client, nil)
		}
	})
	switch {
	case !oldForm:
		c.Int(len(rows))
	case len(rows) == 0:
		return errorf("No such client")
	default:
		c.OK()
	}
	return nil
}

func clientUnblock(c *Call) error {
	var failure error
	switch {
	case len(c.args) > 4:
		return errSubcommand(c)
	case c.is(3, "error"):
		failure = resp.Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")
	case len(c.args) == 4 && !c.is(3, "timeout"):
		return errorf("CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, err := c.intArg(2)
	if err != nil {
		return err
	}
	unblocked := false
	c.srv.Host.EachClient(func(client *Client) { unblocked = unblocked || client.ID == id && c.Unblock(client, failure) })
	c.Flag(unblocked)
	return nil
}

func clientReply(c *Call) error {
	switch client := c.client; {
	case c.is(2, "on"):
		client.silent, client.skips = false, 0
		c.OK()
	case c.is(2, "off"):
		client.silent = true
	case c.is(2, "skip"):
		client.skips = 2 // this command, and the next
	default:
		return errSyntax
	}
	return nil
}

// No client is ever evicted, so either answer holds.
func clientNoEvict(c *Call) error {
	if !c.is(2, "on") && !c.is(2, "off") {
		return errSyntax
	}
	c.OK()
	return nil
}

func clientTracking(c *Call) error {
	if !c.is(2, "off") {
		return errorf("client-side caching is not supported")
	}
	c.OK()
	return nil
}
