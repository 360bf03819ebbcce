package admin

import (
	"reflect"
	"strings"
)

// A route is under /api/v1. It has either get, which returns a report, or do, which makes a change from the fields of a JSON object.
type route struct {
	pattern, about string
	fields         []field
	get            func(operator, values) (any, error)
	do             func(operator, values) error
	answer         reflect.Type // the type that get returns
	anyDoor        bool         // it is served without a MySQL door too
	kingshard      bool
}

func (r route) fullPattern() string { return strings.Replace(r.pattern, " /", " /api/v1/", 1) }

var (
	nodeField    = field{name: "node"}
	addressField = field{name: "address"}
	sqlFields    = []field{{name: "sql"}}
	optFields    = []field{{name: "opt"}}
)

func routes() []route {
	all := []route{
		{pattern: "POST /servers", about: "Add a replica", fields: []field{nodeField, addressField, {name: "weight", kind: number, optional: true}}, do: operator.addServer},
		{pattern: "DELETE /servers", about: "Remove a replica", fields: []field{nodeField, addressField}, do: operator.removeServer},
		{pattern: "PUT /servers/drained", about: "Drain or restore a server", fields: []field{nodeField, addressField, {name: "drained", kind: boolean}},
			do: func(o operator, v values) error { return o.drainServer(v, v["drained"] == "true") }},
		{pattern: "POST /rules/block", about: "Block a statement's shape", fields: sqlFields, do: operator.block},
		{pattern: "DELETE /rules/block", about: "Unblock it", fields: sqlFields, do: operator.unblock},
		{pattern: "POST /rules/allow", about: "Allow a range of clients", fields: []field{addressField}, do: operator.allow},
		{pattern: "DELETE /rules/allow", about: "Take a range off the list", fields: []field{addressField}, do: operator.disallow},
		{pattern: "PUT /settings", about: "Change a setting", fields: []field{{name: "name"}, {name: "value", kind: anyValue}}, do: func(o operator, v values) error { return o.set(v["name"], v["value"]) }},
		{pattern: "DELETE /queries", about: "Forget the statistics", do: operator.resetQueries},
		{pattern: "POST /save", about: "Write the changes to the file", do: operator.save},
	}
	for _, r := range reports {
		all = append(all, route{pattern: "GET /" + r.name, about: r.about, answer: r.answer, anyDoor: !r.needsMySQL,
			get: func(o operator, v values) (any, error) { return r.firstRows(o.Console, v["limit"]) }})
	}
	for _, r := range kingshardRoutes() {
		r.kingshard = true
		all = append(all, r)
	}
	return all
}

func getter[T any](path, about string, value func(*Console) T) route {
	return route{pattern: "GET " + path, about: about, answer: reflect.TypeFor[T](), get: func(o operator, _ values) (any, error) { return value(o.Console), nil }}
}

func kingshardRoutes() []route {
	drainRoute := func(role string) route {
		return route{pattern: "PUT /nodes/" + role + "s/status", about: "Drain or restore a server", fields: []field{{name: "opt"}, nodeField, {name: "addr"}},
			do: func(o operator, v values) error { return setServerStatus(o, v["opt"], role, v) }}
	}
	slave := []field{nodeField, {name: "addr"}}
	ranges := []field{{name: "allow_ips", kind: list}}
	return []route{
		getter("/nodes/status", "The servers", (*Console).kingshardServers),
		{pattern: "POST /nodes/slaves", about: "Add a replica", fields: slave, do: addSlave},
		{pattern: "DELETE /nodes/slaves", about: "Remove a replica", fields: slave, do: deleteSlave},
		drainRoute("slave"), drainRoute("master"),
		getter("/proxy/status", "online or offline", (*Console).proxyStatus),
		{pattern: "PUT /proxy/status", about: "Go online or offline", fields: optFields, do: changeProxy},
		getter("/proxy/schema", "The sharding rules", (*Console).kingshardRules),
		getter("/proxy/allow_ips", "The allowed clients", func(c *Console) []string { return append([]string{}, c.running.Load().MySQL.Allow...) }),
		{pattern: "POST /proxy/allow_ips", about: "Allow clients", fields: ranges, do: func(o operator, v values) error {
			return renamed(o.setAllowed(true, strings.Split(v["allow_ips"], ",")...), "allow_ips", "address")
		}},
		{pattern: "DELETE /proxy/allow_ips", about: "Take clients off the list", fields: ranges, do: func(o operator, v values) error {
			return renamed(o.setAllowed(false, strings.Split(v["allow_ips"], ",")...), "allow_ips", "address")
		}},
		getter("/proxy/black_sqls", "The blocked statements", func(c *Console) []string { return append([]string{}, c.running.Load().MySQL.Block...) }),
		{pattern: "POST /proxy/black_sqls", about: "Block a statement's shape", fields: sqlFields, do: operator.block},
		{pattern: "DELETE /proxy/black_sqls", about: "Unblock it", fields: sqlFields, do: operator.unblock},
		getter("/proxy/slow_sql/time", "The milliseconds of a slow statement", func(c *Console) int64 { return c.running.Load().MySQL.QueryLog.SlowTime.Milliseconds() }),
		{pattern: "PUT /proxy/slow_sql/time", about: "Set the milliseconds of a slow statement", fields: []field{{name: "slow_time", kind: number}}, do: changeSlowTime},
		{pattern: "PUT /proxy/slow_sql/status", about: "Turn the query log on or off", fields: optFields, do: changeLogSQL},
		{pattern: "PUT /proxy/config/save", about: "Write the changes to the file", do: operator.save},
	}
}
