package command

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// These errors are shared by many commands.
const (
	errSyntax     = resp.Error("ERR syntax error")
	errNotInteger = resp.Error("ERR value is not an integer or out of range")
	errNotFloat   = resp.Error("ERR value is not a valid float")
	errNegative   = resp.Error("ERR value is out of range, must be positive")
	errNoSuchKey  = resp.Error("ERR no such key")
	errWrongType  = resp.Error("WRONGTYPE Operation against a key holding the wrong kind of value")
	errTooLong    = resp.Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
	errNumKeys    = resp.Error("ERR numkeys should be greater than 0")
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

// isWord reports whether arg is the given lower-case word, ignoring arg's case.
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

// is reports whether argument i exists and is the given lower-case word, in any case.
func (c *Call) is(i int, word string) bool { return i < len(c.args) && isWord(c.args[i], word) }

// takeFlag reports whether arg is the given word, and if so sets the flag.
func takeFlag(arg []byte, word string, flag *bool) bool {
	named := isWord(arg, word)
	*flag = *flag || named
	return named
}

func (c *Call) intArg(i int) (int64, error) {
	if n, ok := resp.ParseInt(c.args[i]); ok {
		return n, nil
	}
	return 0, errNotInteger
}

// rangeArg parses argument i as an integer from least to most. For any other argument it
// returns failure, or Redis's usual error if failure is nil.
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

// boundedArg is like rangeArg, but returns outOfRange only for an integer. Any other argument gets Redis's usual error.
func (c *Call) boundedArg(i int, least, most int64, outOfRange error) (int64, error) {
	n, err := c.intArg(i)
	if err == nil && (n < least || n > most) {
		return 0, outOfRange
	}
	return n, err
}

func (c *Call) floatArg(i int) (float64, error) {
	if f, ok := resp.ParseFloat(c.args[i]); ok {
		return f, nil
	}
	return 0, errNotFloat
}

func (c *Call) intArgPair(i int) (first, second int64, err error) {
	first, firstErr := c.intArg(i)
	second, secondErr := c.intArg(i + 1)
	return first, second, cmp.Or(firstErr, secondErr)
}

// popCountArg parses the optional count of LPOP, SPOP, ZPOPMIN and their variants.
func (c *Call) popCountArg() (count int64, given bool, err error) {
	switch len(c.args) {
	case 2:
		return 1, false, nil
	case 3:
		count, err = c.rangeArg(2, 0, math.MaxInt64, errNegative)
		return count, true, err
	}
	return 0, false, errSyntax
}

// maxTimeoutMillis is a century. Longer timeouts are cut to it, so that they fit a time.Duration.
const maxTimeoutMillis = 100 * 365 * 24 * 60 * 60 * 1000

// timeoutArg parses argument i as a timeout in seconds, where 0 means no limit. For a
// command that never blocks it returns 0, so that one handler can serve LMOVE and BLMOVE.
func (c *Call) timeoutArg(i int) (time.Duration, error) {
	if !c.cmd.is(blocks) {
		return 0, nil
	}
	seconds, ok := resp.ParseFloat(c.args[i])
	millis := math.Ceil(seconds * 1000)
	switch {
	case !ok:
		return 0, errorf("timeout is not a float or out of range")
	case millis < 0:
		return 0, errorf("timeout is negative")
	case millis >= float64(math.MaxInt64-c.tx.Now):
		return 0, errorf("timeout is out of range")
	}
	return time.Duration(min(millis, maxTimeoutMillis)) * time.Millisecond, nil
}

// A multiPop is the parsed arguments of LMPOP, ZMPOP and their blocking forms.
type multiPop struct {
	keys    [][]byte
	fromEnd bool // RIGHT or MAX was given
	count   int64
	timeout time.Duration
}

// multiPopArgs parses "[timeout] numkeys key... start|end [COUNT count]", where start and end are words such as LEFT and RIGHT.
func (c *Call) multiPopArgs(start, end string) (p multiPop, err error) {
	firstKey := 2
	if c.cmd.is(blocks) {
		firstKey++
	}
	numKeys, err := c.rangeArg(firstKey-1, 1, math.MaxInt64, errNumKeys)
	if err != nil {
		return p, err
	}
	i := firstKey + int(min(numKeys, int64(len(c.args))))
	if !c.is(i, start) && !c.is(i, end) {
		return p, errSyntax
	}
	p = multiPop{keys: c.args[firstKey:i], fromEnd: c.is(i, end), count: 1}
	if c.is(i+1, "count") && i+2 < len(c.args) {
		i += 2
		p.count, err = c.rangeArg(i, 1, math.MaxInt64, resp.Error("ERR count should be greater than 0"))
		if err != nil {
			return p, err
		}
	}
	if i+1 < len(c.args) {
		return p, errSyntax
	}
	p.timeout, err = c.timeoutArg(1)
	return p, err
}

// randomCountArgs parses "count [option]" for HRANDFIELD and ZRANDMEMBER, where option is WITHVALUES or WITHSCORES.
func (c *Call) randomCountArgs(option string) (count int64, withOption bool, err error) {
	count, err = c.rangeArg(2, -math.MaxInt64, math.MaxInt64, nil)
	withOption = len(c.args) == 4 && c.is(3, option)
	switch {
	case err != nil:
	case len(c.args) > 3 && !withOption:
		err = errSyntax
	case withOption && max(count, -count) > math.MaxInt64/2:
		err = errTooManyDraws
	}
	return count, withOption, err
}

// cloneArgs copies arguments that must outlive the connection's input buffer.
func cloneArgs(args [][]byte) [][]byte {
	all := bytes.Join(args, nil)
	clones := make([][]byte, len(args))
	for i, arg := range args {
		clones[i] = all[:len(arg):len(arg)]
		all = all[len(arg):]
	}
	return clones
}

// countIf calls test once for each argument, and counts those for which it returns true.
func countIf(args [][]byte, test func([]byte) bool) (n int) {
	for _, arg := range args {
		if test(arg) {
			n++
		}
	}
	return n
}
