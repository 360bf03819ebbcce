package session

import (
	"net"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ownUser has a name that the file cannot give, since names there are trimmed.
var ownUser = &config.User{Name: " carpool", BackendAccount: config.AccountNode, Consistency: config.Primary}

// authenticate treats an unknown user as one whose password is never right.
func (s *session) authenticate(t *netloop.Task, login wire.Login, mayAskAgain bool, deadline time.Duration) (*config.User, error) {
	user, password := s.era.users[login.User], "no such user"
	switch {
	case s.own && login.User == "":
		return ownUser, nil
	case s.own && user != nil:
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
		s.Out.Build(func(dst []byte) []byte { return wire.AppendAuthSwitch(dst, plugin, s.scramble) })
		var err error
		if login.Auth, err = s.readLogin(t, deadline); err != nil {
			return nil, err
		}
	}
	if !proves() {
		return nil, s.accessDenied(login)
	}
	if plugin == wire.PluginSHA2 && password != "" {
		s.Out.Send([]byte{wire.MarkMoreAuth, wire.SHA2Accepted})
	}
	return user, nil
}

func (s *session) accessDenied(login wire.Login) error {
	host, using := "localhost", "NO"
	if address, ok := s.Out.RemoteAddr().(*net.TCPAddr); ok {
		host = address.IP.String()
	}
	if len(login.Auth) > 1 {
		using = "YES"
	}
	return wire.Errorf(wire.CodeAccessDenied, "Access denied for user '%.128s'@'%s' (using password: %s)", login.User, host, using)
}
