package kv

import (
	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
)

// A request is a command that has been read. Its arguments are parts of the input.
type request struct {
	args [][]byte
	size int
}

// A pipeline reads several commands ahead, so that their keys can be fetched from memory together.
type pipeline struct {
	requests [store.MaxWarmed]request
	count    int
	keys     [][]byte // likely ones
}

// read takes the whole commands at the start of in. Only the first is read by the client's own
// parser, which remembers its place, and only that one can fail: the others will be first in turn.
func (p *pipeline) read(own *resp.Parser, in []byte) (_ []request, err error) {
	var ahead resp.Parser
	for parser := own; len(in) > 0 && p.count < len(p.requests); parser = &ahead {
		r := &p.requests[p.count]
		if r.args, r.size, err = parser.Parse(in, r.args); r.size == 0 {
			clear(r.args)
			break
		}
		if in, p.count = in[r.size:], p.count+1; own.Guest { // whose limits may change with this command
			break
		}
		if last := len(p.keys) - 1; len(r.args) > 1 && (last < 0 || string(p.keys[last]) != string(r.args[1])) {
			p.keys = append(p.keys, r.args[1])
		}
	}
	if p.count > 0 {
		err = nil
	}
	return p.requests[:p.count], err
}

// release lets go of the input.
func (p *pipeline) release() {
	for i := range p.count {
		r := &p.requests[i]
		if clear(r.args); cap(r.args) > resp.ManyArgs {
			r.args = nil
		}
	}
	clear(p.keys)
	p.count, p.keys = 0, p.keys[:0]
}
