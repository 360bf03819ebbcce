package admin

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/status"
)

// kingshardStatements are kingshard's admin statements, in which the first two or three values choose the operation.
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
	drain := func(opt, role, about string) statement {
		return node(opt, role, about, func(o operator, v values) error { return setServerStatus(o, opt, role, v) })
	}
	return []statement{
		node("add", "slave", "Adds a replica; the address may end in @weight", addSlave),
		node("del", "slave", "Removes a replica", deleteSlave),
		drain("down", "slave", "Drains a replica"), drain("up", "slave", "Restores a replica"),
		drain("down", "master", "Drains the primary"), drain("up", "master", "Restores the primary"),
		show("'proxy','config'", "Shows the main settings and counts", (*Console).proxyConfig),
		show("'proxy','status'", "Shows online or offline", func(c *Console) status.Table { return column("status", []string{c.proxyStatus()}) }),
		show("'node','config'", "Shows the servers", func(c *Console) status.Table { return tabulate(c.kingshardServers(), "column") }),
		show("'schema','config'", "Shows the tables' rules", (*Console).schemaConfig),
		show("'allow_ip','config'", "Shows the allowed clients", func(c *Console) status.Table { return column("AllowIP", c.running.Load().MySQL.Allow) }),
		show("'black_sql','config'", "Shows the blocklist", func(c *Console) status.Table { return column("BlackListSql", c.running.Load().MySQL.Block) }),
		server("'change','proxy','<opt>'", "Goes online or offline", changeProxy),
		server("'change','log_sql','<opt>'", "Turns the query log on or off", changeLogSQL),
		server("'change','slow_log_time','<slow_time>'", "Sets the milliseconds from which a statement is logged", changeSlowTime),
		server("'add','allow_ip','<address>'", "Allows an address or CIDR block", operator.allow),
		server("'del','allow_ip','<address>'", "Takes it off the list", func(o operator, v values) error { return o.setAllowed(false, v["address"]) }),
		server("'add','black_sql','<sql>'", "Blocks a shape", operator.block),
		server("'del','black_sql','<sql>'", "Unblocks a shape", operator.unblock),
		server("'save','proxy','config'", "Saves the changes beside the configuration file", operator.save),
		{form: "admin help", about: "Lists these statements", show: func(operator, values) (status.Table, error) { return help(kingshardStatements()), nil }},
	}
}

// renamed makes an error about one of Carpool's fields, from, name the field of kingshard's request instead.
func renamed(err error, name string, from ...string) error {
	if bad, ok := errors.AsType[*fieldError](err); ok && slices.Contains(from, bad.field) {
		return &fieldError{name, bad.cause}
	}
	return err
}

// serverValues turns kingshard's addr, which is host:port@weight or a socket's path, into Carpool's address and weight.
func serverValues(v values) values {
	address, weight, _ := strings.Cut(strings.TrimSpace(v["addr"]), "@")
	if strings.HasPrefix(address, "/") {
		address = "unix:" + address
	}
	return values{"node": v["node"], "address": address, "weight": weight}
}

func addSlave(o operator, v values) error {
	return renamed(o.addServer(serverValues(v)), "addr", "address", "weight")
}

func deleteSlave(o operator, v values) error {
	return renamed(o.removeServer(serverValues(v)), "addr", "address")
}

// either reports whether opt is the first of its two words.
func either(opt, yes, no string) (bool, error) {
	opt = strings.ToLower(strings.TrimSpace(opt))
	if opt != yes && opt != no {
		return false, badField("opt", "%.40q is neither %s nor %s", opt, yes, no)
	}
	return opt == yes, nil
}

// setServerStatus drains or restores a server, but only if it has the role that the caller named. So a script
// cannot drain a replica that has been promoted, nor believe that it has promoted one.
func setServerStatus(o operator, opt, role string, v values) error {
	down, err := either(opt, "down", "up")
	if err != nil {
		return err
	}
	address, _ := config.ParseServerAddress(serverValues(v)["address"]) // drainServer reports a bad one
	for _, s := range o.kingshardServers() {
		if s.Node == v["node"] && s.Address == strings.TrimPrefix(address, "unix:") && s.Type != role {
			return badField("addr", "%s is a %s of node %s", s.Address, s.Type, s.Node)
		}
	}
	return renamed(o.drainServer(serverValues(v), down), "addr", "address")
}

func changeProxy(o operator, v values) error {
	on, err := either(v["opt"], "online", "offline")
	if err != nil {
		return err
	}
	return o.set(onlineSetting, strconv.FormatBool(on))
}

func changeLogSQL(o operator, v values) error {
	on, err := either(v["opt"], "on", "off")
	if err != nil {
		return err
	}
	return o.set("mysql.query_log.mode", choose(on, config.LogSlow, config.LogOff))
}

func changeSlowTime(o operator, v values) error {
	ms := strings.TrimSpace(v["slow_time"])
	if _, err := strconv.ParseUint(ms, 10, 64); err != nil {
		return badField("slow_time", "%.40q is not a whole number of milliseconds", ms)
	}
	return renamed(o.set("mysql.query_log.slow_time", ms+"ms"), "slow_time", "value")
}
