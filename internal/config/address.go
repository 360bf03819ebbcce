package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	unixPrefix       = "unix:"
	loopback         = "127.0.0.1"
	defaultMySQLPort = "3306"
	maxSocketPath    = 103 // what sockaddr_un holds on macOS; Linux takes four more
)

var (
	hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}$`)
	digits   = regexp.MustCompile(`^[0-9]+$`)

	errAddress = errors.New("is not host:port or unix:/path")
)

// SplitAddress returns a configured address in the form that net.Dial takes.
func SplitAddress(address string) (network, target string) {
	if path, ok := strings.CutPrefix(address, unixPrefix); ok {
		return "unix", path
	}
	return "tcp", address
}

// IsLocal reports whether only this machine can reach an address.
func IsLocal(address string) bool {
	network, target := SplitAddress(address)
	host, _, _ := net.SplitHostPort(target)
	ip, _ := netip.ParseAddr(host)
	return network == "unix" || strings.EqualFold(host, "localhost") || ip.IsLoopback()
}

// ParseListenAddress returns a listener's address in its usual spelling. A missing host means
// loopback, so that a door is open to the network only when the file says so.
func ParseListenAddress(address string) (string, error) { return parseAddress(address, 0) }

// ParseServerAddress returns a server's address in its usual spelling. A host alone means port 3306.
func ParseServerAddress(address string) (string, error) {
	isName := hostName.MatchString(address) && !digits.MatchString(address)
	if isName || strings.HasPrefix(address, "[") && strings.HasSuffix(address, "]") {
		address += ":" + defaultMySQLPort
	}
	return parseAddress(address, 1)
}

func parseAddress(address string, lowestPort uint64) (string, error) {
	if network, path := SplitAddress(address); network == "unix" {
		return parseSocketPath(path)
	}
	if digits.MatchString(address) {
		address = ":" + address
	}
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return "", errAddress
	}
	if host == "" {
		host = loopback
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return "", errAddress
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port < lowestPort {
		return "", fmt.Errorf("needs a port from %d to 65535", lowestPort)
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
}

func parseSocketPath(path string) (string, error) {
	if strings.HasPrefix(path, "///") { // the URL spelling, unix:///path
		path = path[2:]
	}
	switch {
	case path == "" || strings.Contains(path, "\x00"):
		return "", errAddress
	case len(path) > maxSocketPath:
		return "", fmt.Errorf("has a path longer than the %d bytes that a socket allows", maxSocketPath)
	}
	return unixPrefix + path, nil
}

// checkListeners refuses a repeated address. Port 0 may repeat, as each gets a port of its own.
func checkListeners(addresses []string, items []input) error {
	for i, address := range addresses {
		if slices.Index(addresses, address) < i && !strings.HasSuffix(address, ":0") {
			return items[i].errorf("%s is listed twice", Quote(address))
		}
	}
	return nil
}
