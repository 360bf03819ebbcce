// Package load sends requests to a MySQL, Redis or ingest server, and checks and times the replies.
//
// A Workload is prepared for a target, which gives a Plan. Connect makes a Group of clients for the plan, and each call of Run
// is one measurement. At a set rate, latency counts from each request's planned time, so a stall cannot hide the waits it causes.
package load

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Workload says which requests clients send.
type Workload interface {
	fmt.Stringer
	// Prepare reaches a target and checks that it is fit for the workload. With setup, it first makes the data.
	Prepare(ctx context.Context, target Target, setup bool) (Plan, error)
	// Clean removes the data that it made.
	Clean(ctx context.Context, target Target) error
}

// A Plan is a workload that has been prepared for one target.
type Plan struct {
	target Target
	// One of open, pool and replay is set: each client has a connection on an event loop, or they are goroutines that
	// share a pool, or each opens a connection on an event loop for every connection of a log.
	open   func(*connection, *rand.Rand) (protocol, error)
	pool   func(*Group) (*goPool, error)
	replay *replayPlan
	// slidingWindow is set if a client sends another request after each reply, instead of waiting for all of them.
	slidingWindow bool
}

// A protocol is one client's side of a protocol.
type protocol interface {
	// send queues a request. slot is its position in the window, under which the expected reply is kept.
	send(slot int)
	// receive waits for the oldest reply. After any error but a badReply or errMiss, the connection is not used again.
	receive(slot int) error
}

// A badReply is an error reply or a wrong one. The connection is still usable.
type badReply struct{ error }

func (b badReply) Unwrap() error { return b.error }

func badReplyf(format string, args ...any) error { return badReply{fmt.Errorf(format, args...)} }

func isBadReply(err error) bool {
	_, ok := errors.AsType[badReply](err)
	return ok
}

// errMiss says that the key that was read has no value. The request still counts as a success.
var errMiss = errors.New("miss")

// Options say how fast and over which connections clients send.
type Options struct {
	Threads int
	// Window is how many requests a client may have unanswered.
	Window int
	// Rate is the requests a second of all clients together. Zero is as fast as the replies come.
	Rate float64
	// Reconnect gives each request a new connection.
	Reconnect bool
	// Timeout is how long a login may take, or a reply after the end of a run.
	Timeout time.Duration
}

// Keys is how a key is chosen from 1 to Count.
type Keys struct {
	Count int
	// Skew is Zipf's exponent, above 1. Zero is uniform.
	Skew float64
}

func (k Keys) String() string {
	if k.Skew == 0 {
		return "uniform keys"
	}
	return fmt.Sprintf("Zipf keys (%g)", k.Skew)
}

func (k Keys) chooser(random *rand.Rand) func() int64 {
	if k.Skew == 0 {
		return func() int64 { return 1 + random.Int64N(int64(k.Count)) }
	}
	zipf := rand.NewZipf(random, k.Skew, 1, uint64(k.Count-1))
	return func() int64 { return 1 + int64(zipf.Uint64()) }
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())) }

// stampSize is the length of a stamp: the key's number, with which a stored value begins so that a reply can be checked.
const stampSize = 11

func appendStamp(dst []byte, key int64) []byte {
	dst = append(dst, "00000000000"...)
	for i := len(dst) - 1; key > 0 && i >= len(dst)-stampSize; i, key = i-1, key/10 {
		dst[i] = '0' + byte(key%10)
	}
	return dst
}

func hasStamp(value []byte, key int64) bool {
	var room [stampSize]byte
	n := min(len(value), stampSize)
	return string(value[:n]) == string(appendStamp(room[:0], key)[:n])
}

// A Target is a server, and how to log in to it.
type Target struct {
	Name, Scheme   string
	Address        string // host:port or unix:/path
	User, Password string
	Path           string // a database, or a topic
	TLS            *tls.Config
}

var (
	defaultPorts = map[string]string{"mysql": "3306", "redis": "6379", "frame": "8888"}
	targetName   = regexp.MustCompile(`^[\pL\pN][\pL\pN_.+ -]{0,39}$`)
)

// CutName splits NAME=VALUE. The name is optional, and a URL may have = of its own.
func CutName(text string) (name, value string) {
	if name, value, ok := strings.Cut(text, "="); ok && !strings.ContainsAny(name, ":@") {
		return name, value
	}
	return "", text
}

// ParseTarget reads [NAME=]scheme://[user:password@]host[:port][/path][?socket=PATH&tls=MODE].
// No error repeats any part of the URL, since a mistyped one may have its password anywhere.
func ParseTarget(text, scheme string) (t Target, err error) {
	t.Name, text = CutName(strings.TrimSpace(text))
	given, rest, _ := strings.Cut(text, "://")
	given = strings.ToLower(given)
	if given != scheme && given != scheme+"s" {
		return t, fmt.Errorf("it must be NAME=%s://host:port", scheme)
	} else if t.Name != "" && !targetName.MatchString(t.Name) {
		return t, errors.New("its name must be up to 40 letters, digits, spaces and _.+-")
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 { // by hand, so that a password may have # ? and /
		user, password, _ := strings.Cut(rest[:at], ":")
		t.User = unescape(user)
		t.Password = unescape(password)
		rest = rest[at+1:]
	}
	u, err := url.Parse("//" + rest)
	if err != nil {
		return t, errors.New("its host or port is malformed")
	}
	port := cmp.Or(u.Port(), defaultPorts[scheme])
	options := u.Query()
	t.Scheme = scheme
	t.Path = strings.Trim(u.Path, "/")
	t.Address = net.JoinHostPort(u.Hostname(), port)
	if socket := options.Get("socket"); socket != "" {
		t.Address = "unix:" + socket
	} else if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || u.Hostname() == "" {
		return t, errors.New("it needs a host and a port up to 65535, or ?socket=PATH")
	}
	switch mode := options.Get("tls"); {
	case mode != "" && mode != "true" && mode != "skip-verify":
		return t, errors.New("its tls must be true or skip-verify")
	case mode != "" || given != scheme:
		t.TLS = &tls.Config{ServerName: cmp.Or(u.Hostname(), "localhost"), InsecureSkipVerify: mode == "skip-verify"}
	}
	options.Del("socket")
	options.Del("tls")
	if len(options) > 0 {
		return t, errors.New("its only options are socket and tls")
	}
	t.Name = cmp.Or(t.Name, t.Address)
	return t, nil
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
