// Package xa commits a transaction across nodes, and finishes those that a failure left in doubt.
//
// The first node runs a plain transaction, and each other node runs an XA branch. To commit, the branches are
// prepared, and a decision row is inserted inside the first node's transaction. The commit of that transaction is
// the commit point for all (commit.go). So a prepared branch must commit if its decision exists, and must roll back
// once the decision can no longer be made. Any proxy can apply this rule to a branch whose connection has gone
// (recovery.go). A decision is purged only when no server lists a branch that needs it.
package xa

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/netloop"
)

// format marks a branch as Carpool's, and the version of its name.
const format = 0x43504C31

// A Branch is the name of one node's part of a transaction. It is a stored format.
type Branch struct {
	// ID is the hash of the secret that decides the transaction.
	ID string
	// Decider is the identity of the node that holds the decision.
	Decider uint64
	// Number tells apart the branches of nodes that share a server.
	Number int
}

// NewBranch names a branch of the transaction with the given secret.
func NewBranch(secret string, decider uint64, number int) Branch {
	hash := sha256.Sum256([]byte(secret))
	return Branch{hex.EncodeToString(hash[:16]), decider, number}
}

// String returns the name as XA statements take it.
func (b Branch) String() string {
	return fmt.Sprintf("'carpool-%s','%016x-%d',%d", b.ID, b.Decider, b.Number, format)
}

// token is the number that stands for the whole transaction in the nodes' digests.
func (b Branch) token() uint64 {
	const digits = 15 // It must be positive as a signed number too.
	n, _ := strconv.ParseUint(b.ID[:digits], 16, 64)
	return n
}

// lock names the lock that the preparing connection holds, by which recovery tells that the branch has an owner.
// A connection id would not do: seeing it takes a privilege, and it is reused after a restart or on a replica.
func (b Branch) lock() string { return fmt.Sprintf("'carpool-%s-%d'", b.ID, b.Number) }

var branchName = regexp.MustCompile(`^carpool-([0-9a-f]{32})([0-9a-f]{16})-(0|[1-9][0-9]{0,5})$`)

// parseBranch reads a row of XA RECOVER, and reports false if it is another program's.
func parseBranch(formatID, gtridLength, data string) (b Branch, ours bool) {
	match := branchName.FindStringSubmatch(data)
	if match == nil || formatID != strconv.Itoa(format) || gtridLength != strconv.Itoa(len("carpool-")+len(match[1])) {
		return b, false
	}
	b.ID = match[1]
	b.Decider, _ = strconv.ParseUint(match[2], 16, 64)
	b.Number, _ = strconv.Atoi(match[3])
	return b, true
}

// prepared lists Carpool's branches on a server.
func prepared(t *netloop.Task, server *backend.Server) (branches []Branch, err error) {
	rows, err := server.Query(t, backend.BackgroundComment+"XA RECOVER")
	for i := range rows.Values {
		if b, ours := parseBranch(rows.Text(i, 0), rows.Text(i, 1), rows.Text(i, 3)); ours {
			branches = append(branches, b)
		}
	}
	return branches, err
}
