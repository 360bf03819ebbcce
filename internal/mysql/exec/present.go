package exec

import (
	"bytes"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A presenter gives models their logical tables' names, in the rows of SHOW.
type presenter struct{ clientSink }

func (p *presenter) row(t *netloop.Task, part int, row []byte) error {
	values, err := p.head.format.Split(nil, row)
	if err != nil {
		return err
	}
	for _, rule := range p.Cluster.Rules {
		for i, value := range values {
			switch model := rule.Model.Table; string(value) {
			case model:
				values[i] = []byte(rule.Name)
			case rule.Database + "." + model:
				values[i] = []byte(rule.String())
			default:
				for _, quote := range []string{"`", `"`, " "} {
					if bytes.HasPrefix(value, []byte("CREATE ")) {
						values[i] = bytes.ReplaceAll(values[i], []byte(quote+model+quote), []byte(quote+rule.Name+quote))
					}
				}
			}
		}
	}
	return p.clientSink.row(t, part, p.head.format.Append(nil, values))
}

func (r *Runner) present(p *plan.Plan) error {
	var n naming
	for _, rule := range r.Cluster.Rules {
		n.renames = append(n.renames, renameTo(rule.Model.Table, rule.Name))
	}
	out := &presenter{clientSink{Runner: r}}
	err := r.runParts(p, []part{r.newPart(r.Cluster.Default, n, p.Rewrite)}, out)
	if r.keepNotes(err); err == nil {
		out.end()
	}
	return err
}
