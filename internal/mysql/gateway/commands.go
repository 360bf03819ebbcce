package gateway

import (
	"bytes"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Statistics answers COM_STATISTICS with the default node's.
func (g *Gateway) Statistics(t *netloop.Task, client *reply.Writer) error {
	conn, err := g.acquire(t, g.Conns.Default())
	if err != nil {
		return err
	}
	conn.Send(wire.ComStatistics, nil)
	text, err := conn.ReadReply(t)
	if err == nil {
		client.Send(text)
	}
	return err
}

// FieldList answers COM_FIELD_LIST, whose argument is a table's name, a zero byte and a pattern.
func (g *Gateway) FieldList(t *netloop.Task, argument []byte, client *reply.Writer) error {
	settings := g.Session.Settings
	name, _, _ := bytes.Cut(argument, []byte{0})
	var renames reply.Renames
	if rule := g.Conns.Cluster.Rule(settings.Database, string(name), settings.Mode.FoldsNames); rule != nil {
		renames = reply.Renames{{Sent: rule.Model.Table, Asked: rule.Name}}
		argument = slices.Concat([]byte(rule.Model.Table), argument[len(name):])
	}
	conn, err := g.acquire(t, g.Conns.Default())
	if err != nil {
		return err
	}
	conn.Send(wire.ComFieldList, argument)
	for {
		definition, err := conn.ReadRow(t)
		if err != nil {
			return renames.Error(err)
		}
		if definition == nil {
			client.End(wire.OK{Status: client.Status})
			return nil
		}
		client.Send(renames.AppendColumn(nil, definition, conn.Capabilities))
	}
}
