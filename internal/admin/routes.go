package admin

import (
	"strings"
)

// A route is under /api/v1. It either gets something, or does something with the fields of a JSON object.
type route struct {
	pattern string
	fields  []field
	get     func(operator, values) (any, error)
	do      func(operator, values) error
}

var (
	nodeField    = field{name: "node"}
	addressField = field{name: "address"}
	sqlFields    = []field{{name: "sql"}}
	optFields    = []field{{name: "opt"}}
)

func routes() []route {
	all := []route{
		{pattern: "POST /servers", fields: []field{nodeField, addressField, {name: "weight", kind: number, optional: true}},
			do: func(o operator, v values) error { return o.addServer(v["node"], v["address"], v["weight"]) }},
		{pattern: "DELETE /servers", fields: []field{nodeField, addressField},
			do: func(o operator, v values) error { return o.removeServer(v["node"], v["address"]) }},
		{pattern: "PUT /servers/drained", fields: []field{nodeField, addressField, {name: "drained", kind: boolean}},
			do: func(o operator, v values) error {
				return o.drainServer(v["node"], v["address"], v["drained"] == "true")
			}},
		{pattern: "POST /rules/block", fields: sqlFields, do: block},
		{pattern: "DELETE /rules/block", fields: sqlFields, do: unblock},
		{pattern: "POST /rules/allow", fields: []field{addressField}, do: func(o operator, v values) error { return o.allow(v["address"]) }},
		{pattern: "DELETE /rules/allow", fields: []field{addressField}, do: func(o operator, v values) error { return o.disallow(true, v["address"]) }},
		{pattern: "PUT /settings", fields: []field{{name: "name"}, {name: "value", kind: anyValue}}, do: func(o operator, v values) error { return o.set(v["name"], v["value"]) }},
		{pattern: "DELETE /queries", do: resetQueries},
		{pattern: "POST /save", do: save},
	}
	for _, r := range reports {
		all = append(all, route{pattern: "GET /" + r.name, get: func(o operator, v values) (any, error) { return r.firstRows(o.Console, v["limit"]) }})
	}
	return append(all, kingshardRoutes()...)
}

func kingshardRoutes() []route {
	get := func(path string, value func(*Console) any) route {
		return route{pattern: "GET " + path, get: func(o operator, _ values) (any, error) { return value(o.Console), nil }}
	}
	turn := func(role string) route {
		return route{pattern: "PUT /nodes/" + role + "s/status", fields: []field{{name: "opt"}, nodeField, {name: "addr"}},
			do: func(o operator, v values) error { return turnServer(o, v["opt"], role, v) }}
	}
	slave, ranges := []field{nodeField, {name: "addr"}}, []field{{name: "allow_ips", kind: list}}
	return []route{
		get("/nodes/status", func(c *Console) any { return c.kingshardServers() }),
		{pattern: "POST /nodes/slaves", fields: slave, do: addSlave},
		{pattern: "DELETE /nodes/slaves", fields: slave, do: deleteSlave},
		turn("slave"), turn("master"),
		get("/proxy/status", func(c *Console) any { return c.proxyStatus() }),
		{pattern: "PUT /proxy/status", fields: optFields, do: changeProxy},
		get("/proxy/schema", func(c *Console) any { return c.kingshardRules() }),
		get("/proxy/allow_ips", func(c *Console) any { return append([]string{}, c.running.Load().MySQL.Allow...) }),
		{pattern: "POST /proxy/allow_ips", fields: ranges, do: func(o operator, v values) error {
			return renamed(o.allow(strings.Split(v["allow_ips"], ",")...), "allow_ips", "address")
		}},
		{pattern: "DELETE /proxy/allow_ips", fields: ranges, do: func(o operator, v values) error {
			return renamed(o.disallow(false, strings.Split(v["allow_ips"], ",")...), "allow_ips", "address")
		}},
		get("/proxy/black_sqls", func(c *Console) any { return append([]string{}, c.running.Load().MySQL.Block...) }),
		{pattern: "POST /proxy/black_sqls", fields: sqlFields, do: block},
		{pattern: "DELETE /proxy/black_sqls", fields: sqlFields, do: unblock},
		get("/proxy/slow_sql/time", func(c *Console) any { return c.running.Load().MySQL.QueryLog.SlowTime.Milliseconds() }),
		{pattern: "PUT /proxy/slow_sql/time", fields: []field{{name: "slow_time", kind: number}}, do: changeSlowTime},
		{pattern: "PUT /proxy/slow_sql/status", fields: optFields, do: changeLogSQL},
		{pattern: "PUT /proxy/config/save", do: save},
	}
}
