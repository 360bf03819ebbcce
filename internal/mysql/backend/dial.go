package backend

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/scan"
	"github.com/carpooldb/carpool/internal/mysql/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Several statements at once are never asked for: the proxy must see each one.
const requiredCapabilities = wire.CapProtocol41 | wire.CapLongFlag | wire.CapTransactions | wire.CapSecureConnection |
	wire.CapMultiResults | wire.CapPSMultiResults | wire.CapPluginAuth | wire.CapLongAuthData |
	wire.CapSessionTrack | wire.CapDeprecateEOF

const (
	maxLoginPacket = 64 << 10
	maxAuthSteps   = 5
)

// dial opens a connection and logs in, all within the node's connect_timeout.
func (p *Pool) dial(t *netloop.Task, profile Profile) (*Conn, error) {
	s, node := p.server, p.server.node.Load()
	c := &Conn{Server: s, pool: p, profile: profile, openedAt: t.Loop().Now(), generation: s.generation.Load()}
	c.statements = map[statementKey]*statement{}
	var err error
	if c.stream.Conn, err = netloop.Dial(t, s.Address, node.ConnectTimeout, (*idleWatcher)(c)); err != nil {
		return nil, s.trouble(wire.Errorf(wire.CodeUnreachable, "carpool: cannot reach %s: %v", s, err))
	}
	s.conns.Store(c, nil)
	c.stream.SetTimeout(max(c.openedAt+node.ConnectTimeout-t.Loop().Now(), 1))
	greeting, err := c.logIn(t)
	if err == nil {
		err = c.setUp(t, ModeOf(greeting))
	}
	if err != nil {
		c.stream.Abort(err)
		if refusal, ok := errors.AsType[*wire.Error](err); ok && !IsGone(refusal) {
			return nil, &wire.Error{Code: refusal.Code, State: refusal.State, Message: fmt.Sprintf("carpool: %s says: %s", s, refusal.Message)}
		}
		return nil, s.trouble(wire.Errorf(wire.CodeUnreachable, "carpool: cannot log in to %s: %v", s, err))
	}
	c.stream.SetTimeout(0)
	return c, nil
}

func (c *Conn) logIn(t *netloop.Task) (*wire.Greeting, error) {
	payload, err := c.readLoginPacket(t)
	if err != nil {
		return nil, err
	}
	greeting, err := wire.ParseGreeting(payload)
	if err != nil {
		return nil, fmt.Errorf("it is not a MySQL server: %w", err)
	}
	if !greeting.Capabilities.Has(requiredCapabilities) {
		return nil, fmt.Errorf("version %s is too old", greeting.Version)
	}
	c.Server.greeting.Store(&greeting)

	account := c.profile.Value()
	c.ID = greeting.ConnectionID
	c.Capabilities = (requiredCapabilities | wire.CapMySQL | account.Capabilities) & greeting.Capabilities
	login := wire.Login{Capabilities: c.Capabilities, Collation: account.Collation, User: account.User, Plugin: greeting.Plugin}
	if !wire.KnownPlugin(login.Plugin) {
		login.Plugin = wire.PluginNative
	}
	if err := c.secure(t, &login, greeting.Capabilities); err != nil {
		return nil, err
	}
	login.Auth = wire.Proof(login.Plugin, account.Password, greeting.Scramble)
	c.stream.Build(login.Append)
	return &greeting, c.authenticate(t, account.Password, greeting.Scramble)
}

func (c *Conn) secure(t *netloop.Task, login *wire.Login, offered wire.Capability) error {
	node := &c.Server.node.Load().TLS
	switch {
	case !node.Enabled:
		return nil
	case !offered.Has(wire.CapTLS):
		return errors.New("it does not offer TLS")
	}
	login.Capabilities |= wire.CapTLS
	c.stream.Build(login.AppendTLSRequest)
	return c.stream.StartTLS(t, tls.Client, node.For(c.Server.Address))
}

func (c *Conn) readLoginPacket(t *netloop.Task) ([]byte, error) {
	payload, err := c.stream.Read(t, maxLoginPacket)
	switch {
	case wire.HasCode(err, wire.CodePacketTooLarge) || err == nil && len(payload) == 0:
		return nil, errors.New("it is not a MySQL server")
	case err == nil && payload[0] == wire.MarkError:
		return nil, wire.ParseError(payload)
	}
	return payload, err
}

func (c *Conn) authenticate(t *netloop.Task, password string, scramble []byte) error {
	for range maxAuthSteps {
		payload, err := c.readLoginPacket(t)
		if err != nil {
			return err
		}
		switch mark, step := payload[0], string(payload[1:]); {
		case mark == wire.MarkOK:
			return nil
		case mark == wire.MarkEnd:
			var plugin string
			if plugin, scramble = wire.ParseAuthSwitch(payload); !wire.KnownPlugin(plugin) {
				return fmt.Errorf("the account uses %q; only %s and %s are supported", plugin, wire.PluginNative, wire.PluginSHA2)
			}
			c.stream.Send(wire.Proof(plugin, password, scramble))
		case mark != wire.MarkMoreAuth:
			return wire.ErrMalformed
		case step == string(rune(wire.SHA2Accepted)):
		case step == string(rune(wire.SHA2NeedPassword)) && c.private():
			c.stream.Send(append([]byte(password), 0))
		case step == string(rune(wire.SHA2NeedPassword)):
			c.stream.Send([]byte{wire.SHA2RequestKey})
		default:
			sealed, err := wire.EncryptPassword(password, scramble, payload[1:])
			if err != nil {
				return err
			}
			c.stream.Send(sealed)
		}
	}
	return errors.New("authentication does not end")
}

// private reports whether a password may travel as it is.
func (c *Conn) private() bool {
	return c.stream.Encrypted() || strings.HasPrefix(c.Server.Address, "unix:")
}

// setUp turns the session tracker on, and reads what a new session starts with.
func (c *Conn) setUp(t *netloop.Task, mode scan.Mode) error {
	rows, err := c.Query(t, "SELECT CAST(@@lower_case_table_names AS BINARY) LIMIT 1")
	if err != nil {
		return err
	}
	mode.FoldsNames = rows.Text(0, 0) != "0"
	c.SendBlind("SET SESSION session_track_state_change=ON, session_track_schema=ON")
	variables, err := c.ReadVariables(t, BaseVariables())
	if err != nil {
		return err
	}
	c.defaults = map[string]string{"timestamp": "DEFAULT"} // reading it gives the time
	for _, v := range variables {
		c.defaults[v.Name] = v.Value
	}
	c.Initial = (&Settings{Mode: mode}).With(variables...)
	c.Settings = c.Initial
	return nil
}
