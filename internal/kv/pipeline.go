package kv

import (
	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
)

// A request is a parsed command. Its arguments are slices of the input, of which it takes up size bytes.
type request struct {
	args [][]byte
	size int
}

// A pipeline reads several commands ahead, so that their keys can be fetched from memory together.
type pipeline struct {
	requests [store.MaxPrefetched]request
	count    int
	keys     [][]byte // each command's first argument, which is usually a key
}

// read parses the complete commands at the start of in. Only the first uses the client's own parser, which remembers its place in
// an incomplete command. An error in a later command is dropped: it recurs when that command comes first.
func (p *pipeline) read(own *resp.Parser, in []byte) (_ []request, err error) {
	var ahead resp.Parser
	for parser := own; len(in) > 0 && p.count < len(p.requests); parser = &ahead {
		r := &p.requests[p.count]
		r.args, r.size, err = parser.Parse(in, r.args)
		if r.size == 0 {
			clear(r.args)
			break
		}
		in = in[r.size:]
		p.count++
		if own.NeedsAuth {
			break // this command may log the client in, which raises the parser's limits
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

// release drops the references to the input buffer.
func (p *pipeline) release() {
	for i := range p.count {
		r := &p.requests[i]
		clear(r.args)
		if cap(r.args) > resp.ManyArgs {
			r.args = nil
		}
	}
	clear(p.keys)
	p.count = 0
	p.keys = p.keys[:0]
}
