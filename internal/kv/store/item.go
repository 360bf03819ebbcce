// Package store is the keyspace. It is striped by hash, and each stripe's tables
// grow by segments, which keep keys and small values outside the collected heap.
package store

// A Type is that of a value.
type Type uint8

// The types.
const (
	String Type = iota
	List
	Set
	SortedSet
	Hash
	Stream
)

func (t Type) String() string {
	return [...]string{"string", "list", "set", "zset", "hash", "stream"}[t]
}

// An Object is a value other than a string. It is changed in place, under its stripe's lock.
type Object interface {
	Type() Type
	Len() int
	// Bytes estimates its memory in constant time.
	Bytes() int
	Clone() Object
	// Encoding is the name that Redis would give to its form.
	Encoding() string
}

// An Item is a key's value and expiry.
type Item struct {
	// String is valid until the command ends, and is overwritten by a Put of the same key.
	String []byte
	Object Object // nil for a string
	// ExpiresAt is in Unix milliseconds, or 0.
	ExpiresAt int64
}

// Type returns the value's.
func (i Item) Type() Type {
	if i.Object == nil {
		return String
	}
	return i.Object.Type()
}

// Bytes estimates the value's memory.
func (i Item) Bytes() int {
	if i.Object == nil {
		return len(i.String)
	}
	return i.Object.Bytes()
}
