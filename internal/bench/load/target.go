package load

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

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
