// Package value implements the collections that a key can hold: lists, hashes, sets, sorted sets and streams.
//
// Each implements store.Object and relies on its stripe's lock. It copies the bytes that it is given, and the bytes that it
// returns are valid only until it next changes. Small collections are packed into a single byte slice. Large ones grow and shrink
// in small steps, so that no single change moves the whole collection.
package value
