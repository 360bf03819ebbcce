package replay

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/observe/querylog"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// maxShown is how many characters of a statement a report shows.
const maxShown = 200

// passwordColumn matches the short names that applications give to a password, such as WordPress's user_pass.
var passwordColumn = regexp.MustCompile(`(?i)pass|pwd`)

// MayHoldSecret reports whether the step's values, and any error message that could quote them, must not be shown.
func (s *Step) MayHoldSecret() bool {
	return querylog.MayHoldSecret(string(s.SQL)) || passwordColumn.Match(s.SQL)
}

// String returns the start of the statement on one line, without its values if they may be secret.
func (s *Step) String() string {
	text := s.SQL
	if s.Database != "" || s.MayHoldSecret() {
		text = []byte(s.shape())
	}
	text = bytes.Join(bytes.Fields(text[:min(len(text), 16*maxShown)]), []byte(" "))
	shown := []rune(strings.ToValidUTF8(string(text), "\uFFFD"))
	if len(shown) > maxShown {
		return string(shown[:maxShown]) + "..."
	}
	return string(shown)
}

func (s *Step) shape() string {
	if s.Database != "" {
		return "USE " + scan.QuoteName(s.Database)
	}
	return string(scan.AppendDigest(nil, s.SQL, newestServer))
}
