package value

import (
	"iter"

	"github.com/carpooldb/carpool/internal/kv/store"
)

const maxPackedFields = 512

// A Hash maps fields to values. Those that it returns are valid until it next changes.
type Hash struct{ dict }

// NewHash returns an empty one.
func NewHash() *Hash { return &Hash{} }

// Type implements store.Object.
func (h *Hash) Type() store.Type { return store.Hash }

// Clone implements store.Object.
func (h *Hash) Clone() store.Object { return &Hash{h.clone()} }

// Get finds nothing in a nil Hash.
func (h *Hash) Get(field []byte) (value []byte, found bool) {
	if h == nil {
		return nil, false
	}
	return h.get(field)
}

// Set copies both.
func (h *Hash) Set(field, value []byte) (added bool) { return h.set(field, value, maxPackedFields) }

// Remove reports whether there was such a field.
func (h *Hash) Remove(field []byte) bool { return h.remove(field) }

// All yields the fields and their values: those of a small hash in the order they came.
func (h *Hash) All() iter.Seq2[[]byte, []byte] { return h.each }
