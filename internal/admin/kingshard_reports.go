package admin

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/status"
)

func (c *Console) proxyStatus() string { return choose(c.Online(), "online", "offline") }

// column has one empty row in place of none, as kingshard's lists do.
func column(name string, items []string) status.Table {
	if len(items) == 0 {
		items = []string{""}
	}
	return status.Table{Columns: []string{name}, Rows: config.Map(items, func(item string) []string { return []string{item} })}
}

func (c *Console) proxyConfig() status.Table {
	cfg := c.running.Load()
	m := cfg.MySQL
	totals := c.door.Totals()
	logPath := choose(m.QueryLog.File == "", "", filepath.Dir(m.QueryLog.File))
	return status.Table{Columns: []string{"Key", "Value"}, Rows: [][]string{
		{"Addr", strings.Join(m.Listen, ",")}, {"User_List", strings.Join(m.UserNames(), ",")}, {"LogPath", logPath}, {"LogLevel", cfg.Log.Level},
		{"LogSql", choose(m.QueryLog.Mode == config.LogOff, "off", "on")}, {"SlowLogTime", cell(m.QueryLog.SlowTime.Milliseconds())},
		{"Nodes_Count", cell(len(m.Nodes))}, {"Nodes_List", strings.Join(m.NodeNames(), ",")}, {"ClientConns", cell(totals.Clients)},
		{"ClientQPS", cell(totals.PerSecond)}, {"ErrLogTotal", cell(totals.Errors)}, {"SlowLogTotal", cell(totals.Slow)},
	}}
}

// A kingshardServer has kingshard's names, its misspelled laste_ping included.
type kingshardServer struct {
	Node     string `json:"node"            column:"Node"`
	Address  string `json:"address"         column:"Address"`
	Type     string `json:"type"            column:"Type"`
	Status   string `json:"status"          column:"State"`
	LastPing string `json:"laste_ping"      column:"LastPing"`
	MaxConn  int    `json:"max_conn"        column:"MaxConn"`
	Unopened int    `json:"idle_conn"       column:"IdleConn"`
	Idle     int    `json:"cache_conn"      column:"CacheConns"`
	Returns  uint64 `json:"push_conn_count" column:"PushConnCount"`
	Borrows  uint64 `json:"pop_conn_count"  column:"PopConnCount"`
}

func (c *Console) kingshardServers() []kingshardServer {
	rows := []kingshardServer{}
	pools := map[[2]string]status.Pool{}
	for _, p := range c.door.Pools() {
		pools[[2]string{p.Node, p.Address}] = p
	}
	for _, s := range c.door.Servers() {
		p := pools[[2]string{s.Node, s.Address}]
		rows = append(rows, kingshardServer{
			Node: s.Node, Address: strings.TrimPrefix(s.Address, "unix:"), Type: map[string]string{status.Primary: "master", status.Replica: "slave"}[s.Role],
			Status: choose(s.State == status.Up, "up", "down"), LastPing: s.CheckedAt.Truncate(time.Second).String(),
			MaxConn: p.Limit, Unopened: max(p.Limit-p.InUse-p.Idle, 0), Idle: p.Idle, Returns: p.Borrows - min(uint64(p.InUse), p.Borrows), Borrows: p.Borrows,
		})
	}
	return rows
}

// A kingshardRule has kingshard's JSON keys, of which only the first two are in lower case.
type kingshardRule struct {
	User          string `json:"user"`
	DB            string `json:"db"`
	Table, Key    string
	Nodes         []string
	Locations     []int
	Type          string
	TableRowLimit int
	DateRange     []string
}

var kingshardTypes = map[string]string{
	config.ByKingshardHash: "hash", config.ByHash: "carpool_hash", config.ByYear: "date_year", config.ByMonth: "date_month", config.ByDay: "date_day",
}

// kingshardRules repeats the one layout for each user, after a rule for the default node.
func (c *Console) kingshardRules() (rules []kingshardRule) {
	m := c.running.Load().MySQL
	for _, user := range m.Users {
		rules = append(rules, kingshardRule{User: user.Name, Type: "default", Nodes: []string{m.DefaultNode}})
		for _, t := range m.Tables {
			r := kingshardRule{user.Name, t.Database, t.Name, t.Key, t.Nodes, t.Shards, cmp.Or(kingshardTypes[t.By], t.By), t.Width, nil}
			if t.Periods != nil {
				r.DateRange = config.Map(t.Periods, config.Periods.String)
			}
			rules = append(rules, r)
		}
	}
	return rules
}

func (c *Console) schemaConfig() status.Table {
	table := status.Table{Columns: []string{"User", "DB", "Table", "Type", "Key", "Nodes_List", "Locations", "TableRowLimit"}}
	for _, r := range c.kingshardRules() {
		locations := strings.ReplaceAll(strings.Trim(cell(r.Locations), "[]"), " ", ", ")
		table.Rows = append(table.Rows, []string{r.User, r.DB, r.Table, r.Type, r.Key, strings.Join(r.Nodes, ", "), locations, cell(r.TableRowLimit)})
	}
	return table
}
