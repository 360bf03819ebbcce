package replay

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A class says whether a statement is replayed, and if not, why. A later class is stricter than an earlier one.
type class uint8

const (
	// These are always replayed, except that an empty statement is nothing to replay.
	empty class = iota
	harmless

	// These are replayed only with --writes.
	liftsGuard
	takesLocks
	callsProcedure
	changesData
	changesSchema

	// These are never replayed.
	hasParameters
	tooManyWords
	dynamicSQL
	usesFiles
	unknown
	administers
	replicates
	changesAccounts
)

func (c class) needsWrites() bool   { return c >= liftsGuard && c < hasParameters }
func (c class) neverReplayed() bool { return c >= hasParameters }

var skipReasons = map[class]string{
	liftsGuard:      "may make the session writable (needs --writes)",
	takesLocks:      "takes locks (needs --writes)",
	callsProcedure:  "calls a procedure, which may write (needs --writes)",
	changesData:     "writes (needs --writes)",
	changesSchema:   "changes or maintains the schema (needs --writes)",
	hasParameters:   "prepared, and its values are not in the log; the server's general log has them",
	tooManyWords:    "has more than a million tokens",
	dynamicSQL:      "PREPARE, EXECUTE or DEALLOCATE; a server logs what they run as another statement",
	usesFiles:       "loads or writes a file (never replayed)",
	unknown:         "not a statement that is known to be safe (never replayed)",
	administers:     "administers the server, as SET GLOBAL, KILL and SHUTDOWN do (never replayed)",
	replicates:      "concerns replication (never replayed)",
	changesAccounts: "changes accounts or the mysql database (never replayed)",
}

// classify judges one statement by its tokens.
//
// Where a string or a comment ends depends on the server's version, on sql_mode and on the character set, and a log does
// not say what those will be on the target. So the statement is read in every way that could matter, and gets the
// strictest class of any reading.
func classify(sql []byte) class {
	modes, ok := possibleModes(sql)
	if !ok {
		return unknown
	}
	strictest := empty
	readable := false
	for _, mode := range modes {
		w, err := readWords(sql, mode)
		if errors.Is(err, errUnclosed) { // A server that reads the statement in this way refuses it.
			continue
		}
		if err != nil {
			return tooManyWords
		}
		readable = true
		strictest = max(strictest, classifyWords(w))
	}
	if !readable {
		return unknown
	}
	return strictest
}

// maxVersions limits the different versions in one statement's comments, since each needs its own readings.
const maxVersions = 8

var versionedComment = regexp.MustCompile(`/\*M?!(\d{5})(\d?)`)

// possibleModes returns modes that between them give every reading of sql. Most statements need only one.
func possibleModes(sql []byte) (modes []scan.Mode, ok bool) {
	modes = []scan.Mode{{}}
	if bytes.Contains(sql, []byte("/*!")) || bytes.Contains(sql, []byte("/*M!")) {
		versions, ok := commentVersions(sql)
		if !ok {
			return nil, false
		}
		modes = nil
		for _, version := range versions {
			modes = append(modes, scan.Mode{Version: version}, scan.Mode{Version: version, MariaDB: true})
		}
	}
	sqlModes := []string{""}
	if bytes.Contains(sql, []byte(`\`)) {
		sqlModes = append(sqlModes, "NO_BACKSLASH_ESCAPES", "ANSI_QUOTES")
	}
	charsets := []string{"utf8mb4"}
	if !scan.IsASCII(sql) && bytes.ContainsAny(sql, "\\`") { // In these, a character's second byte can be a backslash or a backtick.
		charsets = append(charsets, "gbk", "big5", "sjis")
	}
	if len(sqlModes) == 1 && len(charsets) == 1 {
		return modes, true
	}
	var all []scan.Mode
	for _, mode := range modes {
		for _, sqlMode := range sqlModes {
			for _, charset := range charsets {
				all = append(all, mode.With(sqlMode, charset, charset))
			}
		}
	}
	return all, true
}

// commentVersions returns 0 and each server version from which another of the statement's comments is run.
func commentVersions(sql []byte) (versions []int32, ok bool) {
	versions = []int32{0}
	for {
		match := versionedComment.FindSubmatchIndex(sql)
		if match == nil {
			return versions, true
		}
		// A sixth digit is part of the version for some servers, and part of the SQL for others.
		for _, end := range []int{match[3], match[5]} {
			version, _ := strconv.ParseInt(string(sql[match[2]:end]), 10, 32) // the pattern allows only digits
			if !slices.Contains(versions, int32(version)) {
				versions = append(versions, int32(version))
			}
		}
		if len(versions) > 1+2*maxVersions {
			return nil, false
		}
		sql = sql[match[1]:]
	}
}
