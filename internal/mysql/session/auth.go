package session

import (
	"net"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// internalUser is the process itself, with the nodes' accounts. No file can give its name, since names there are trimmed.
var internalUser = &config.User{Name: " carpool", BackendAccount: config.AccountNode, Consistency: config.Primary}

// authenticate treats an unknown user as one whose password is never right.
func (s *session) authenticate(t *netloop.Task, login wire.Login, mayAskAgain bool, deadline time.Duration) (*config.User, error) {
	user := s.generation.users[login.User]
	password := "no such user"
	switch {
	case s.internal && login.User == "":
		return internalUser, nil
	case s.internal && user != nil:
		return user, nil
	case user != nil:
		password = user.Password
	}
	plugin, known := login.Plugin, wire.KnownPlugin(login.Plugin)
	if !known {
		plugin = wire.PluginNative
	}
	proves := func() bool { return wire.CheckProof(plugin, password, s.scramble, login.Auth) && user != nil }
	// A client that did not expect this plugin or challenge may not have answered it.
	if mayAskAgain && login.Capabilities.Has(wire.CapPluginAuth) && (!known || !proves()) {
		s.out.Build(func(dst []byte) []byte { return wire.AppendAuthSwitch(dst, plugin, s.scramble) })
		var err error
		login.Auth, err = s.readLogin(t, deadline)
		if err != nil {
			return nil, err
		}
	}
	if !proves() {
		return nil, s.accessDenied(login)
	}
	if plugin == wire.PluginSHA2 && password != "" {
		s.out.Send([]byte{wire.MarkMoreAuth, wire.SHA2Accepted})
	}
	return user, nil
}

func (s *session) accessDenied(login wire.Login) error {
	host, using := "localhost", "NO"
	if address, ok := s.out.RemoteAddr().(*net.TCPAddr); ok {
		host = address.IP.String()
	}
	if len(login.Auth) > 1 {
		using = "YES"
	}
	return wire.Errorf(wire.CodeAccessDenied, "Access denied for user '%.128s'@'%s' (using password: %s)", login.User, host, using)
}
