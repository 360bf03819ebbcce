package admin

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/status"
)

// kingshardStatements are its admin statements, in which the first two or three values choose the operation.
func kingshardStatements() []statement {
	node := func(opt, role, about string, do func(operator, values) error) statement {
		return statement{form: "admin node(opt,node,k,v) values('" + opt + "','<node>','" + role + "','<addr>')", about: about, do: do}
	}
	server := func(arguments, about string, do func(operator, values) error) statement {
		return statement{form: "admin server(opt,k,v) values(" + arguments + ")", about: about, do: do}
	}
	show := func(arguments, about string, table func(*Console) status.Table) statement {
		s := server("'show',"+arguments, about, nil)
		s.show = func(o operator, _ values) (status.Table, error) { return table(o.Console), nil }
		return s
	}
	turn := func(opt, role, about string) statement {
		return node(opt, role, about, func(o operator, v values) error { return turnServer(o, opt, role, v) })
	}
	return []statement{
		node("add", "slave", "Adds a replica; the address may end in @weight", addSlave),
		node("del", "slave", "Removes a replica", deleteSlave),
		turn("down", "slave", "Drains a replica"), turn("up", "slave", "Restores a replica"),
		turn("down", "master", "Drains the primary"), turn("up", "master", "Restores the primary"),
		show("'proxy','config'", "Shows the main settings and counts", (*Console).proxyConfig),
		show("'proxy','status'", "Shows online or offline", func(c *Console) status.Table { return column("status", []string{c.proxyStatus()}) }),
		show("'node','config'", "Shows the servers", func(c *Console) status.Table { return tabulate(c.kingshardServers(), "column") }),
		show("'schema','config'", "Shows the tables' rules", (*Console).schemaConfig),
		show("'allow_ip','config'", "Shows the allowed clients", func(c *Console) status.Table { return column("AllowIP", c.running.Load().MySQL.Allow) }),
		show("'black_sql','config'", "Shows the blocklist", func(c *Console) status.Table { return column("BlackListSql", c.running.Load().MySQL.Block) }),
		server("'change','proxy','<opt>'", "Goes online or offline", changeProxy),
		server("'change','log_sql','<opt>'", "Turns the query log on or off", changeLogSQL),
		server("'change','slow_log_time','<slow_time>'", "Sets the milliseconds from which a statement is logged", changeSlowTime),
		server("'add','allow_ip','<address>'", "Allows an address or CIDR block", func(o operator, v values) error { return o.allow(v["address"]) }),
		server("'del','allow_ip','<address>'", "Takes it off the list", func(o operator, v values) error { return o.disallow(false, v["address"]) }),
		server("'add','black_sql','<sql>'", "Blocks a shape", block),
		server("'del','black_sql','<sql>'", "Unblocks a shape", unblock),
		server("'save','proxy','config'", "Writes the changes to the configuration file", save),
		{form: "admin help", about: "Lists these statements", show: func(operator, values) (status.Table, error) { return help(kingshardStatements()), nil }},
	}
}

// renamed blames a field by the name that the request gave it.
func renamed(err error, name string, from ...string) error {
	if bad, ok := errors.AsType[*fieldError](err); ok && slices.Contains(from, bad.field) {
		return &fieldError{name, bad.cause}
	}
	return err
}

// splitAddr reads host:port@weight, or a socket's path.
func splitAddr(text string) (address, weight string) {
	if address, weight, _ = strings.Cut(strings.TrimSpace(text), "@"); strings.HasPrefix(address, "/") {
		address = "unix:" + address
	}
	return address, weight
}

func addSlave(o operator, v values) error {
	address, weight := splitAddr(v["addr"])
	return renamed(o.addServer(v["node"], address, weight), "addr", "address", "weight")
}

func deleteSlave(o operator, v values) error {
	address, _ := splitAddr(v["addr"])
	return renamed(o.removeServer(v["node"], address), "addr", "address")
}

// either reports whether opt is the first of its two words.
func either(opt, yes, no string) (bool, error) {
	opt = strings.ToLower(strings.TrimSpace(opt))
	if opt != yes && opt != no {
		return false, badField("opt", "%.40q is neither %s nor %s", opt, yes, no)
	}
	return opt == yes, nil
}

// turnServer holds the caller to the role it named, so that a script
// cannot drain a replica that has been promoted, nor believe that it has promoted one.
func turnServer(o operator, opt, role string, v values) error {
	down, err := either(opt, "down", "up")
	if err != nil {
		return err
	}
	address, _ := splitAddr(v["addr"])
	usual, _ := config.ParseServerAddress(address)
	for _, s := range o.kingshardServers() {
		if s.Node == v["node"] && s.Address == strings.TrimPrefix(usual, "unix:") && s.Type != role {
			return badField("addr", "%s is a %s of node %s", s.Address, s.Type, s.Node)
		}
	}
	return renamed(o.drainServer(v["node"], address, down), "addr", "address")
}

func changeProxy(o operator, v values) error {
	on, err := either(v["opt"], "online", "offline")
	if err != nil {
		return err
	}
	return o.set(online, strconv.FormatBool(on))
}

func changeLogSQL(o operator, v values) error {
	on, err := either(v["opt"], "on", "off")
	if err != nil {
		return err
	}
	return o.set("mysql.query_log.mode", map[bool]string{true: config.LogSlow, false: config.LogOff}[on])
}

func changeSlowTime(o operator, v values) error {
	ms := strings.TrimSpace(v["slow_time"])
	if _, err := strconv.ParseUint(ms, 10, 64); err != nil {
		return badField("slow_time", "%.40q is not a whole number of milliseconds", ms)
	}
	return renamed(o.set("mysql.query_log.slow_time", ms+"ms"), "slow_time", "value")
}
