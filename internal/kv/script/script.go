// Package script runs Lua scripts and functions.
package script

// An Engine holds the scripts and the libraries.
type Engine struct{}

// New returns one that has none.
func New() *Engine { return &Engine{} }

// Libraries returns the source of each library.
func (e *Engine) Libraries() []string { return nil }
