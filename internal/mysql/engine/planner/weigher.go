package planner

import (
	"fmt"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/meta/catalog"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A Weigher is a shard.Weigher that asks the default node, and remembers its answers.
type Weigher struct {
	Planner *Planner
	Task    *netloop.Task
	Session *state.Session
	// Reading gives the character set of the strings. It is nil for strings that a server gave, in UTF-8.
	Reading *backend.Settings
}

// TimeZone returns the one that the session has set, if any.
func (w *Weigher) TimeZone() string { return w.Session.Settings.Text("time_zone") }

// Weigh returns a string's weights in a column's collation, after cutting it to maxLength characters unless that is 0.
func (w *Weigher) Weigh(column *schema.Column, text []byte, maxLength int) ([]byte, error) {
	value := fmt.Sprintf("_utf8mb4 X'%x'", text)
	if w.Reading != nil {
		connectionCharset, _, _ := strings.Cut(w.Reading.Text("collation_connection"), "_")
		value = fmt.Sprintf("CONVERT(_%s X'%x' USING %s)", w.Reading.Text("character_set_client"), text, connectionCharset)
	}
	value = fmt.Sprintf("CONVERT(%s USING %s)", value, column.Charset)
	if maxLength > 0 {
		value = fmt.Sprintf("LEFT(%s,%d)", value, maxLength)
	}
	sql := []byte("SELECT " + catalog.WeightOf(column, value))
	p := w.Planner
	if weights := p.weights.Get(struct{}{}, sql); weights != nil {
		return weights, nil
	}
	rows, err := p.cluster.Nodes[p.cluster.Default].Query(w.Task, cluster.Describing, string(sql))
	if err != nil {
		return nil, err
	}
	weights := []byte(rows.Text(0, 0))
	if len(sql) <= plan.MaxReusable {
		p.weights.Put(struct{}{}, sql, weights, len(weights))
	}
	return weights, nil
}
