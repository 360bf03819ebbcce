package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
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
	listenAddress = grammar{"address", parseListenAddress}
	serverAddress = grammar{"address", parseServerAddress}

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

// A missing host means loopback, so that serving the network is always asked
// for in so many words.
func parseListenAddress(address string) (string, error) {
	return parseAddress(address, 0)
}

func parseServerAddress(address string) (string, error) {
	if hostName.MatchString(address) && !digits.MatchString(address) || strings.HasSuffix(address, "]") && strings.HasPrefix(address, "[") {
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

// repeatedListener returns the index of an address that was already listed, or
// -1. Port 0 may repeat, as each gets a port of its own.
func repeatedListener(addresses []string) int {
	seen := map[string]bool{}
	for i, address := range addresses {
		if seen[address] {
			return i
		}
		seen[address] = !strings.HasSuffix(address, ":0")
	}
	return -1
}
