// Package store is the keyspace: the databases, their keys, expiry, and the usage that eviction goes by.
//
// The top bits of a key's hash choose one of 64 stripes, each with its own lock. A stripe has a table for each database, and a
// table is a directory of segments (extendible hashing), so growing moves only one segment's keys at a time. A segment keeps keys
// and short strings in a block that the garbage collector never scans.
//
// All access goes through a Tx, which may use only keys in the stripes it has locked. Keys and strings that a Tx returns point
// into blocks, so a replaced block is freed only when the command ends.
package store

// A Type is the kind of a value.
type Type uint8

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
	// Encoding is what OBJECT ENCODING would answer in Redis.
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

// Type returns the kind of the item's value.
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
