package exec

import (
	"fmt"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/meta/catalog"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
)

// A weigher asks a shard's server for the weights of a client's strings.
type weigher Runner

func (w *weigher) Weigh(column *schema.Column, text []byte, maxLength int) ([]byte, error) {
	r := (*Runner)(w)
	settings := r.reading()
	charset, _, _ := strings.Cut(settings.Text("collation_connection"), "_")
	return r.weigh(column, fmt.Sprintf("CONVERT(_%s X'%x' USING %s)", settings.Text("character_set_client"), text, charset), maxLength)
}

func (w *weigher) TimeZone() string { return w.Lease.Settings.Text("time_zone") }

// A utf8Weigher is for strings that a server gave.
type utf8Weigher struct{ *Runner }

func (w utf8Weigher) Weigh(column *schema.Column, text []byte, maxLength int) ([]byte, error) {
	return w.weigh(column, fmt.Sprintf("_utf8mb4 X'%x'", text), maxLength)
}

func (w utf8Weigher) TimeZone() string { return (*weigher)(w.Runner).TimeZone() }

func (r *Runner) weigh(column *schema.Column, text string, maxLength int) ([]byte, error) {
	value := fmt.Sprintf("CONVERT(%s USING %s)", text, column.Charset)
	if maxLength > 0 {
		value = fmt.Sprintf("LEFT(%s,%d)", value, maxLength)
	}
	sql := "SELECT " + catalog.WeightOf(column, value)
	if known, ok := r.weights.entries[sql]; ok {
		return known.value, nil
	}
	rows, err := r.Cluster.Servers[r.Cluster.Default].Query(r.task, cluster.Describing, sql)
	if err != nil {
		return nil, err
	}
	weights := []byte(rows.Text(0, 0))
	if len(sql) <= plan.MaxReusable {
		r.weights.put(sql, weights, len(sql)+len(weights))
	}
	return weights, nil
}
