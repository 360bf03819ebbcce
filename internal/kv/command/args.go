package command

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// The errors that many commands share.
const (
	errSyntax     = resp.Error("ERR syntax error")
	errNotInteger = resp.Error("ERR value is not an integer or out of range")
	errNotFloat   = resp.Error("ERR value is not a valid float")
	errNegative   = resp.Error("ERR value is out of range, must be positive")
	errNoSuchKey  = resp.Error("ERR no such key")
	errWrongType  = resp.Error("WRONGTYPE Operation against a key holding the wrong kind of value")
	errTooLong    = resp.Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
)

// errorf makes an error with the code ERR.
func errorf(format string, args ...any) error {
	return resp.Error("ERR " + fmt.Sprintf(format, args...))
}

func errArity(cmd *command) error {
	return errorf("wrong number of arguments for '%s' command", cmd.name)
}

func toLower(c byte) byte {
	if c-'A' <= 'Z'-'A' {
		return c + 'a' - 'A'
	}
	return c
}

// isWord compares an argument with a word in lower case.
func isWord(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if toLower(c) != word[i] {
			return false
		}
	}
	return true
}

// is reports whether there is an argument i, and it is the word, which must be in lower case.
func (c *Call) is(i int, word string) bool { return i < len(c.args) && isWord(c.args[i], word) }

func (c *Call) intArg(i int) (int64, error) {
	if n, ok := resp.ParseInt(c.args[i]); ok {
		return n, nil
	}
	return 0, errNotInteger
}

// rangeArg gives failure for any other argument than an integer from least to most, or Redis's usual errors if that is nil.
func (c *Call) rangeArg(i int, least, most int64, failure error) (int64, error) {
	n, err := c.intArg(i)
	switch {
	case err == nil && n >= least && n <= most:
		return n, nil
	case failure != nil:
		return 0, failure
	case err != nil:
		return 0, err
	}
	return 0, errorf("value is out of range, value must between %d and %d", least, most)
}

func (c *Call) floatArg(i int) (float64, error) {
	if f, ok := resp.ParseFloat(c.args[i]); ok {
		return f, nil
	}
	return 0, errNotFloat
}

// timeoutArg reads a blocking command's seconds. 0 is no limit.
func (c *Call) timeoutArg(i int) (time.Duration, error) {
	const century = 100 * 365 * 24 * time.Hour
	seconds, ok := resp.ParseFloat(c.args[i])
	switch millis := math.Ceil(seconds * 1000); {
	case !ok:
		return 0, errorf("timeout is not a float or out of range")
	case millis < 0:
		return 0, errorf("timeout is negative")
	case millis >= float64(math.MaxInt64-c.tx.Now):
		return 0, errorf("timeout is out of range")
	default:
		return time.Duration(min(millis, float64(century.Milliseconds()))) * time.Millisecond, nil
	}
}

// cloneArgs is for arguments that must outlast their connection's input.
func cloneArgs(args [][]byte) [][]byte {
	all, clones := bytes.Join(args, nil), make([][]byte, len(args))
	for i, arg := range args {
		clones[i], all = all[:len(arg):len(arg)], all[len(arg):]
	}
	return clones
}
