package value

import (
	"iter"

	"github.com/carpooldb/carpool/internal/kv/store"
)

const maxPackedFields = 512

// A Hash maps fields to values.
type Hash struct{ dict }

// NewHash returns an empty hash.
func NewHash() *Hash { return &Hash{} }

func (h *Hash) Type() store.Type { return store.Hash }

func (h *Hash) Clone() store.Object { return &Hash{h.clone()} }

// Get returns a field's value. A nil Hash has no fields.
func (h *Hash) Get(field []byte) (value []byte, found bool) {
	if h == nil {
		return nil, false
	}
	return h.get(field)
}

// Set adds or replaces a field, and reports whether it is new.
func (h *Hash) Set(field, value []byte) (added bool) { return h.set(field, value, maxPackedFields) }

// Remove deletes a field, and reports whether it existed.
func (h *Hash) Remove(field []byte) bool { return h.remove(field) }

// All yields the fields and their values. A small hash yields them in insertion order.
func (h *Hash) All() iter.Seq2[[]byte, []byte] { return h.each }
