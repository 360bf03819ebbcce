package session

import (
	"crypto/tls"
	"net"
	"time"
	"unique"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A login does not wait long for a full pool: it may have come to KILL what fills it.
const loginPoolWait = 250 * time.Millisecond

// offered are the capabilities that a client is offered, where the server has them too.
const offered = wire.CapMySQL | wire.CapFoundRows | wire.CapLongFlag | wire.CapConnectWithDB | wire.CapLocalFiles |
	wire.CapIgnoreSpace | wire.CapProtocol41 | wire.CapInteractive | wire.CapTransactions | wire.CapSecureConnection |
	wire.CapMultiStatements | wire.CapMultiResults | wire.CapPSMultiResults | wire.CapPluginAuth | wire.CapConnectAttrs |
	wire.CapLongAuthData | wire.CapSessionTrack | wire.CapDeprecateEOF | wire.CapExtendedMetadata

// ownUser has a name that the file cannot give, since names there are trimmed.
var ownUser = &config.User{Name: " carpool", BackendAccount: config.AccountNode, Consistency: config.Primary}

var (
	errBadHandshake = wire.Errorf(wire.CodeBadHandshake, "Bad handshake")
	errLongLogin    = wire.Errorf(wire.CodePacketTooLarge, "carpool: a login packet can have %d bytes", wire.MaxLogin)
)

// greeting presents the default node's server, since drivers choose their dialect by it.
func (s *Session) greeting(t *netloop.Task) (*wire.Greeting, error) {
	cfg, cluster := s.era.Config, s.era.Cluster
	server, err := cluster.Servers[cluster.Default].Greeting(t)
	if err != nil {
		return nil, err
	}
	g := *server
	g.ConnectionID, g.Scramble, g.Capabilities = s.ID, s.scramble, g.Capabilities&offered
	if !wire.KnownPlugin(g.Plugin) {
		g.Plugin = wire.PluginNative
	}
	if !cfg.LocalInfile {
		g.Capabilities &^= wire.CapLocalFiles
	}
	if cfg.TLS.Config != nil {
		g.Capabilities |= wire.CapTLS
	}
	return &g, nil
}

func (s *Session) greet(t *netloop.Task) error {
	cfg, out := s.era.Config, &s.Out
	s.scramble = wire.NewScramble()
	g, err := s.greeting(t)
	if err != nil {
		return err
	}
	deadline := s.loop.Now() + cfg.LoginTimeout
	out.Build(g.Append)
	out.Capabilities = wire.CapProtocol41
	payload, err := s.readLogin(t, deadline)
	if err == nil && cfg.TLS.Config != nil && wire.IsTLSRequest(payload) {
		if err := out.StartTLS(t, tls.Server, cfg.TLS.Config); err != nil {
			return err
		}
		payload, err = s.readLogin(t, deadline)
	}
	if err != nil {
		return err
	}
	login, err := wire.ParseLogin(payload)
	if err != nil || wire.IsTLSRequest(payload) {
		return errBadHandshake
	}
	if _, overTCP := out.RemoteAddr().(*net.TCPAddr); cfg.TLS.Required && overTCP && !out.Encrypted() {
		return wire.Errorf(wire.CodeInsecureTransport, "Connections using insecure transport are prohibited (carpool: tls.required)")
	}
	login.Capabilities &= g.Capabilities
	out.Capabilities = login.Capabilities
	return s.logIn(t, login, login.Plugin != g.Plugin, deadline)
}

// readLogin takes the client's next step, and leaves the deadline set for a TLS handshake.
func (s *Session) readLogin(t *netloop.Task, deadline time.Duration) ([]byte, error) {
	if s.Out.SetTimeout(0); !s.Out.AwaitInput(t, deadline) {
		s.Out.Seq++ // the client will read it as the answer to that step
		return nil, wire.Errorf(wire.CodeReadTimeout, "carpool: the login took more than %v (login_timeout)", s.era.Config.LoginTimeout)
	}
	s.Out.SetTimeout(max(deadline-s.loop.Now(), 1))
	payload, err := s.Out.Read(t, wire.MaxLogin)
	if wire.HasCode(err, wire.CodePacketTooLarge) {
		return nil, errLongLogin
	}
	return payload, err
}

func (s *Session) changeUser(t *netloop.Task, argument []byte) error {
	if len(argument) > wire.MaxLogin {
		return errLongLogin
	}
	login, err := wire.ParseChangeUser(argument, s.login)
	if err != nil {
		return errMalformed
	}
	s.statements.clear()
	s.runner.Forget()
	if s.catchUp(); s.runner.Shared != &s.era.Shared { // a password that a reload has changed must not work
		s.runner.Close()
		s.runner = s.era.engines[s.loop.Index()].Take(t, &s.Client)
	}
	return s.logIn(t, login, true, s.loop.Now()+s.era.Config.LoginTimeout)
}

func (s *Session) logIn(t *netloop.Task, login wire.Login, mayAskAgain bool, deadline time.Duration) error {
	user, err := s.authenticate(t, login, mayAskAgain, deadline)
	if s.Out.SetTimeout(0); err != nil {
		return err
	}
	if err := s.host.admit(s.ID, user); err != nil {
		return err
	}
	s.login = wire.Login{Capabilities: login.Capabilities, Collation: login.Collation}
	s.Database = login.Database
	s.become(user)
	// An admin may have come to see why the node is down.
	if err := s.runner.Settle(loginPoolWait); err != nil && !backend.IsPoolFull(err) && (!user.Admin || !backend.IsGone(err)) {
		return err
	}
	s.Out.Status = s.Lease.Status()
	ok := wire.OK{Status: s.Out.Status}
	if settings := s.Lease.Settings; settings != nil && settings.Database != "" {
		ok.Changes = wire.AppendSchemaChange(nil, settings.Database)
	}
	s.Out.OK(ok)
	return nil
}

// authenticate treats an unknown user as one whose password is never right.
func (s *Session) authenticate(t *netloop.Task, login wire.Login, mayAskAgain bool, deadline time.Duration) (*config.User, error) {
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

func (s *Session) accessDenied(login wire.Login) error {
	host, using := "localhost", "NO"
	if address, ok := s.Out.RemoteAddr().(*net.TCPAddr); ok {
		host = address.IP.String()
	}
	if len(login.Auth) > 1 {
		using = "YES"
	}
	return wire.Errorf(wire.CodeAccessDenied, "Access denied for user '%.128s'@'%s' (using password: %s)", login.User, host, using)
}

// profiles returns how a client logs in to each node.
func profiles(cfg *config.MySQL, user *config.User, login wire.Login) []backend.Profile {
	profiles := make([]backend.Profile, len(cfg.Nodes))
	for i, node := range cfg.Nodes {
		account := backend.Login{User: user.Name, Password: user.Password, Capabilities: login.Capabilities & backend.LoginCapabilities, Collation: login.Collation}
		if user.BackendAccount == config.AccountNode {
			account.User, account.Password = node.User, node.Password
		}
		profiles[i] = unique.Make(account)
	}
	return profiles
}
