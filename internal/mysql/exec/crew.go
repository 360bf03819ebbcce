package exec

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A crew runs parts: those of one node in turn, and those of a read on all nodes at once.
type crew struct {
	*Runner
	plan    *plan.Plan
	parts   []part
	into    sink
	silent  bool // their warnings are not the client's
	tracked bool // they are expected to change the session
	begun   *head
	err     error
}

func (r *Runner) runParts(p *plan.Plan, parts []part, into sink) error {
	return (&crew{Runner: r, plan: p, parts: parts, into: into}).run()
}

// runSilently is for parts whose warnings the client would not have had.
func (r *Runner) runSilently(p *plan.Plan, parts []part, into sink) error {
	return (&crew{Runner: r, plan: p, parts: parts, into: into, silent: true}).run()
}

// runText runs one statement of the proxy's own.
func (r *Runner) runText(p *plan.Plan, node int, sql []byte) error {
	return r.runSilently(p, []part{textPart(node, sql)}, nil)
}

func (w *crew) run() error {
	// Connections are taken in the nodes' order, so that statements never wait for each other's.
	var nodes []int
	for _, one := range w.parts {
		nodes = append(nodes, one.node)
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	for _, node := range nodes {
		if err := w.ready(w.plan, node, plan.KeepsID); err != nil {
			return err
		}
	}
	working, main := 0, w.task
	for i, node := range nodes {
		if !w.plan.Reads || i == len(nodes)-1 {
			w.work(main, node)
			continue
		}
		working++
		w.loop.Go(netloop.JobFunc(func(t *netloop.Task) {
			finished := false
			defer func() {
				if !finished {
					w.err = errors.New("internal error")
				}
				working--
				main.Wake()
			}()
			w.work(t, node)
			finished = true
		}))
	}
	for working > 0 {
		main.Park()
	}
	for _, node := range nodes {
		w.Lease.Ran(main, node, w.plan, w.err)
	}
	if errors.Is(w.err, errEnough) {
		return nil
	}
	return w.err
}

func (w *crew) work(t *netloop.Task, node int) {
	c := w.Lease.Held(node)
	var request wire.Request
	for i := range w.parts {
		if one := &w.parts[i]; one.node == node && w.err == nil {
			err := w.runPart(t, c, i, &request)
			if w.err == nil || err != nil && errors.Is(w.err, errEnough) {
				w.err = err
			}
		}
	}
	if err := c.AwaitBlind(t); w.err == nil {
		w.err = err
	}
}

func (w *crew) runPart(t *netloop.Task, c *backend.Conn, i int, request *wire.Request) error {
	one, top := &w.parts[i], w.top()
	if err := top.takeOff(c); err != nil {
		return err
	}
	top.shards += one.shards
	w.compose(one, request)
	failure := c.Start(t, request, w.reading())
	var declined error
	if failure == nil {
		declined, failure = w.read(t, c, i)
	}
	one.end = c.End
	one.end.Info, one.end.Changes = bytes.Clone(c.End.Info), nil
	top.lastAffected = one.end.AffectedRows
	if top.land(t, c); c.Lost() {
		return failure
	}
	if c.End.Status.Has(wire.StatusStateChanged) && !w.silent && !w.tracked {
		w.pinForGood(c, one.node)
	}
	if failure != nil || one.end.Warnings > 0 && !w.silent {
		top.note(t, c, one.renames, one.end.Warnings)
	}
	if failure == nil && w.plan.AssignsID() {
		failure = w.readCounters(&plan.Plan{}, c, aftermath{effect: plan.UnknownID})
	} else if !w.plan.Reads {
		c.InsertIDUnknown = true
	}
	return cmp.Or(one.renames.Error(failure), declined)
}

// read takes a whole result from the connection, whether or not the sink wants it all.
func (w *crew) read(t *netloop.Task, c *backend.Conn, i int) (declined, failure error) {
	n, err := c.ReadHead(t)
	if n == 0 {
		return nil, err
	}
	h := head{format: wire.RowFormat{Binary: w.parts[i].binary}}
	for range n {
		packet, err := c.ReadPacket(t)
		if err != nil {
			return nil, err
		}
		definition := w.parts[i].renames.AppendColumn(nil, packet, c.Capabilities)
		column, _ := wire.ParseColumn(definition, c.Capabilities)
		h.definitions, h.columns, h.format.Types = append(h.definitions, definition), append(h.columns, column), append(h.format.Types, column.Type)
	}
	switch {
	case w.err != nil || w.into == nil:
		return nil, w.skipRest(t, c)
	case w.begun == nil:
		w.begun = &h
		w.err = w.into.begin(h)
	case !h.format.Fits(w.begun.format):
		declined = wire.Refusef("the shards' columns differ; finish the last ALTER TABLE, or run carpool audit")
	}
	converts := h.format.Binary && !slices.Equal(h.format.Types, w.begun.format.Types)
	for declined == nil && w.err == nil {
		row, err := c.ReadRow(t)
		if row == nil {
			return nil, err
		}
		if converts {
			row, declined = h.format.Convert(row, h.columns, w.begun.format)
		}
		if declined == nil {
			declined = w.into.row(t, i, row)
		}
	}
	if w.err == nil {
		w.err = declined
	}
	return declined, w.skipRest(t, c)
}

// skipRest drops the rest of a result. It stops a long one whose query has failed, so that the error need not wait.
func (w *crew) skipRest(t *netloop.Task, c *backend.Conn) error {
	const cheaperThanKill = 1 << 20
	if w.err == nil || errors.Is(w.err, errEnough) || !w.plan.Reads {
		return c.SkipRows(t)
	}
	for skipped := 0; skipped < cheaperThanKill; {
		row, err := c.ReadRow(t)
		if skipped += len(row); row == nil {
			return err
		}
	}
	c.Cancel()
	if err := c.SkipRows(t); !wire.HasCode(err, wire.CodeInterrupted) {
		return err
	}
	return nil
}
