package config

import (
	"net"
	"net/netip"
	"strings"
)

func finishAdmin(a *Admin, source *node) error {
	if i := repeatedListener(a.Listen); i >= 0 {
		return errorAt(source.at("listen").asList()[i].line, "admin.listen: %s is listed twice", quote(a.Listen[i]))
	}
	if strings.Contains(a.User, ":") {
		return errorAt(source.at("user").line, "admin.user: HTTP allows no colon in a name")
	}
	for _, address := range a.Listen {
		if a.Password == "" && !IsLocal(address) {
			return errorAt(source.at("listen").line, "admin.listen: %s is not loopback, so it needs a password", quote(address))
		}
	}
	return nil
}

// IsLocal reports whether only this machine can reach an address.
func IsLocal(address string) bool {
	network, target := SplitAddress(address)
	host, _, _ := net.SplitHostPort(target)
	ip, _ := netip.ParseAddr(host)
	return network == "unix" || strings.EqualFold(host, "localhost") || ip.IsLoopback()
}
