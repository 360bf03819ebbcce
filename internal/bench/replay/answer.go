package replay

import (
	"encoding/binary"
	"hash/maphash"
	"sync"
)

var seed = maphash.MakeSeed()

// An Answer is the fingerprint of a reply, which has the same size however many rows the reply has. The zero value is a
// reply with no columns and no rows.
type Answer struct {
	// Error is the server's error number, or 0.
	Error uint16
	// Rows counts the rows that were returned or changed.
	Rows uint64

	columns uint64
	// rowSet is the sum of the rows' hashes, which does not depend on their order. rowOrder does depend on it.
	rowSet, rowOrder uint64
}

// chain returns a hash of two hashes, in which their order matters.
func chain(earlier, next uint64) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], earlier)
	binary.LittleEndian.PutUint64(both[8:], next)
	return maphash.Bytes(seed, both[:])
}

// AddColumn takes the next column's name and the protocol's number for its type.
func (a *Answer) AddColumn(name []byte, columnType byte) {
	a.columns = chain(a.columns, maphash.Bytes(seed, name)+uint64(columnType))
}

// AddRow takes the next row, as the server encoded it.
func (a *Answer) AddRow(row []byte) {
	// The columns so far tell apart the results of a procedure that returns several.
	hash := chain(a.columns, maphash.Bytes(seed, row))
	a.Rows++
	a.rowSet += hash
	a.rowOrder = chain(a.rowOrder, hash)
}

// aspects is a set of the ways in which two answers can differ.
type aspects uint8

const (
	inOrder aspects = 1 << iota
	inRows
	inColumns
	inError
)

func (a Answer) differences(b Answer) (found aspects) {
	if a.Error != b.Error {
		return inError | inColumns | inRows | inOrder
	}
	if a.columns != b.columns {
		found |= inColumns
	}
	if a.Rows != b.Rows || a.rowSet != b.rowSet {
		found |= inRows | inOrder
	}
	if a.rowOrder != b.rowOrder {
		found |= inOrder
	}
	return found
}

// Answers holds what one target answered to each step of a script. A step may be answered many times. Any goroutine may call Add.
type Answers struct {
	mu    sync.Mutex
	steps []stepAnswers
}

type stepAnswers struct {
	first    Answer
	answered bool
	// varied holds the aspects in which any later answer differed from the first.
	varied aspects
}

func NewAnswers(script *Script) *Answers {
	return &Answers{steps: make([]stepAnswers, script.Statements)}
}

// Add records one answer to a step.
func (a *Answers) Add(step *Step, answer Answer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := &a.steps[step.Index]
	if !s.answered {
		s.first = answer
		s.answered = true
	}
	s.varied |= s.first.differences(answer)
}
