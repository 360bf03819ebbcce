package stream

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

const maxAuthSteps = 5

// Secrets are a password, and the settings that decide whether it may be sent unencrypted.
type Secrets struct {
	Password string
	TLS      *tls.Config // nil for none
	Address  string
}

// ReadGreeting takes a server's first packet.
func (s *Stream) ReadGreeting(t *netloop.Task) (wire.Greeting, error) {
	payload, err := s.readLoginPacket(t)
	if err != nil {
		return wire.Greeting{}, err
	}
	greeting, err := wire.ParseGreeting(payload)
	if err != nil {
		return greeting, fmt.Errorf("it is not a MySQL server: %w", err)
	}
	return greeting, nil
}

// LogIn answers a greeting, as a client.
func (s *Stream) LogIn(t *netloop.Task, greeting *wire.Greeting, login wire.Login, secrets Secrets) error {
	login.Plugin = greeting.Plugin
	if !wire.KnownPlugin(login.Plugin) {
		login.Plugin = wire.PluginNative
	}
	if secrets.TLS != nil {
		if !greeting.Capabilities.Has(wire.CapTLS) {
			return errors.New("it does not offer TLS")
		}
		login.Capabilities |= wire.CapTLS
		s.Build(login.AppendTLSRequest)
		if err := s.StartTLS(t, tls.Client, secrets.TLS); err != nil {
			return err
		}
	}
	login.Auth = wire.Proof(login.Plugin, secrets.Password, greeting.Scramble)
	s.Build(login.Append)
	return s.authenticate(t, secrets.Password, greeting.Scramble, s.Encrypted() || strings.HasPrefix(secrets.Address, "unix:"))
}

func (s *Stream) readLoginPacket(t *netloop.Task) ([]byte, error) {
	payload, err := s.Read(t, wire.MaxLogin)
	switch {
	case wire.HasCode(err, wire.CodePacketTooLarge) || err == nil && len(payload) == 0:
		return nil, errors.New("it is not a MySQL server")
	case err == nil && payload[0] == wire.MarkError:
		return nil, wire.ParseError(payload)
	}
	return payload, err
}

// authenticate answers the server until it accepts or refuses the login. Only a private connection, which is
// TLS or a Unix socket, carries the password in clear text.
func (s *Stream) authenticate(t *netloop.Task, password string, scramble []byte, private bool) error {
	for range maxAuthSteps {
		payload, err := s.readLoginPacket(t)
		if err != nil {
			return err
		}
		mark := payload[0]
		step := string(payload[1:])
		switch {
		case mark == wire.MarkOK:
			return nil
		case mark == wire.MarkEnd:
			var plugin string
			plugin, scramble = wire.ParseAuthSwitch(payload)
			if !wire.KnownPlugin(plugin) {
				return fmt.Errorf("the account uses %q; only %s and %s are supported", plugin, wire.PluginNative, wire.PluginSHA2)
			}
			s.Send(wire.Proof(plugin, password, scramble))
		case mark != wire.MarkMoreAuth:
			return wire.ErrMalformed
		case step == string(rune(wire.SHA2Accepted)): // an OK follows
		case step == string(rune(wire.SHA2NeedPassword)) && private:
			s.Send(append([]byte(password), 0))
		case step == string(rune(wire.SHA2NeedPassword)):
			s.Send([]byte{wire.SHA2RequestKey})
		default: // the server's public key
			sealed, err := wire.EncryptPassword(password, scramble, payload[1:])
			if err != nil {
				return err
			}
			s.Send(sealed)
		}
	}
	return errors.New("authentication does not end")
}
