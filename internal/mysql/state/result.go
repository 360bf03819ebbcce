package state

import (
	"cmp"
	"regexp"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A Result is all that an operator has to say besides its rows. The session ends the answer with it, and then
// records it. Of a statement that failed, only Warnings, Disconnect and the statistics count.
type Result struct {
	// OK has the counts and the message for the packet that ends the answer.
	OK wire.OK
	// FromServer is set if OK is one server's own, so that its flags and its count of warnings stand too.
	FromServer bool
	// PerQuery has the OK of each query, where several ran together.
	PerQuery []wire.OK
	Warnings Warnings

	// FoundRows is the new value of FOUND_ROWS(), if HasFoundRows. Otherwise that is the number of rows sent.
	FoundRows    uint64
	HasFoundRows bool
	// GeneratedID is the new value of LAST_INSERT_ID() if the proxy generated ids, or else 0.
	GeneratedID uint64
	// Disconnect is the reason to close the client after this answer, or nil.
	Disconnect error

	// These are for the statistics. They are zero where the plan or the number of shards says it all.
	Tier    plan.Tiers
	Merging plan.MergeStatus
	// Shards counts the physical tables that were read for the statement by a query that was not its own.
	Shards int
}

// Add includes the result of a further step of the same statement.
func (r *Result) Add(step Result) {
	r.AddOK(step.OK)
	r.Warnings.Add(step.Warnings)
}

var infoNumbers = regexp.MustCompile(`\d+`)

// AddOK adds up the counts, also those in a message such as "Rows matched: 3  Changed: 2  Warnings: 0".
func (r *Result) AddOK(ok wire.OK) {
	r.OK.AffectedRows += ok.AffectedRows
	r.OK.InsertID = cmp.Or(ok.InsertID, r.OK.InsertID)
	if len(ok.Info) == 0 {
		return
	}
	earlier := InfoCounts(r.OK.Info)
	r.OK.Info = infoNumbers.ReplaceAllFunc(ok.Info, func(digits []byte) []byte {
		n, _ := scan.ParseUint(digits)
		if len(earlier) > 0 {
			n += earlier[0]
			earlier = earlier[1:]
		}
		return strconv.AppendUint(nil, n, 10)
	})
}

// InfoCounts returns the numbers in an OK's message. Their order is the same in every language.
func InfoCounts(info []byte) (counts []uint64) {
	for _, digits := range infoNumbers.FindAll(info, -1) {
		n, _ := scan.ParseUint(digits)
		counts = append(counts, n)
	}
	return counts
}
