// Package value holds the collections that a key can have. Each is a store.Object, copies the bytes that
// it is given, and lends out bytes that are valid until it next changes.
package value
