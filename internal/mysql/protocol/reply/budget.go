package reply

import (
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A RowCost estimates the memory that a statement needs for each row that it holds.
type RowCost struct{ Copies, Overhead int }

// A write turns its rows into statements, which take several times as much.
var (
	ReadCost  = RowCost{Copies: 1, Overhead: 128}
	WriteCost = RowCost{Copies: 5, Overhead: 512}
)

// A Budget bounds the rows that one statement holds in memory: by the statement's own limits, and by what the process can spare.
type Budget struct {
	MaxRows, MaxBytes int
	rows, bytes       int // spent
	// MaxSpooled bounds the bytes of the rows that wait in a Spool, and so on disk.
	MaxSpooled int
	spooled    int
	// memory is nil if the rows are not counted against the process's budget. Copies of a Budget share it.
	memory *statementMemory
}

type statementMemory struct {
	claim   *netloop.Claim
	cost    RowCost
	charged int
	refused bool
}

// NewBudget allows so many rows, and bytes in proportion.
func NewBudget(rows int) *Budget {
	const bytesPerRow, minBytes = 512, 16 << 20
	return &Budget{MaxRows: rows, MaxBytes: max(rows*bytesPerRow, minBytes)}
}

// ChargeTo makes the rows count against a claim on the process's memory.
func (b *Budget) ChargeTo(claim *netloop.Claim, cost RowCost) {
	b.memory = &statementMemory{claim: claim, cost: cost}
}

// Another returns a budget with limits of its own, for other rows of the same statement.
func (b *Budget) Another(rows int) *Budget {
	other := NewBudget(rows)
	other.memory = b.memory
	return other
}

// Spend accounts for one row, and refuses the statement if that is too much.
func (b *Budget) Spend(bytes int) error {
	b.rows++
	b.bytes += bytes
	if b.Exceeded() {
		return wire.Refusef("the statement needs more than %d rows or %d MiB from the shards at once; filter by a shard key, or raise gather_max_rows",
			b.MaxRows, b.MaxBytes>>20)
	}
	if b.memory == nil {
		return nil
	}
	return b.Charge(b.memory.cost.Copies*bytes + b.memory.cost.Overhead)
}

func (b *Budget) spool(bytes int) error {
	b.spooled += bytes
	if b.spooled > b.MaxSpooled {
		return wire.Refusef("the statement needs to move more than %d KiB of rows between servers; filter them, or raise gather_max_bytes", b.MaxSpooled>>10)
	}
	return nil
}

// Charge accounts for memory that does not count against the statement's own limits.
func (b *Budget) Charge(bytes int) error {
	m := b.memory
	if m == nil {
		return nil
	}
	if !m.claim.Use(bytes) {
		m.refused = true
		return wire.Errorf(wire.CodeOutOfResources, "carpool: there is no memory for more of the statement's rows; it may have %d MiB (memory_limit)",
			m.claim.Budget.Largest()>>20)
	}
	m.charged += bytes
	return nil
}

// Exceeded reports whether Spend has passed the statement's own limits.
func (b *Budget) Exceeded() bool { return b.rows > b.MaxRows || b.bytes > b.MaxBytes }

// RanOutOfMemory reports whether the process could not spare what the statement needed. b may be nil.
func (b *Budget) RanOutOfMemory() bool { return b != nil && b.memory != nil && b.memory.refused }

// Charged is the memory that has been taken from the claim. b may be nil.
func (b *Budget) Charged() int {
	if b == nil || b.memory == nil {
		return 0
	}
	return b.memory.charged
}

// MostMemory is what the rows take at the statement's own limits.
func (b *Budget) MostMemory() int {
	return b.memory.cost.Copies*b.MaxBytes + b.memory.cost.Overhead*b.MaxRows
}

// Remainder returns a budget that allows what is left of b, for rows that are held twice for a moment.
func (b *Budget) Remainder() *Budget {
	left := *b
	return &left
}
