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

// Secrets are a password, and what says how it may travel.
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
	if login.Plugin = greeting.Plugin; !wire.KnownPlugin(login.Plugin) {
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

// authenticate sends the password as it is only if the connection is private.
func (s *Stream) authenticate(t *netloop.Task, password string, scramble []byte, private bool) error {
	for range maxAuthSteps {
		payload, err := s.readLoginPacket(t)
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
			s.Send(wire.Proof(plugin, password, scramble))
		case mark != wire.MarkMoreAuth:
			return wire.ErrMalformed
		case step == string(rune(wire.SHA2Accepted)):
		case step == string(rune(wire.SHA2NeedPassword)) && private:
			s.Send(append([]byte(password), 0))
		case step == string(rune(wire.SHA2NeedPassword)):
			s.Send([]byte{wire.SHA2RequestKey})
		default:
			sealed, err := wire.EncryptPassword(password, scramble, payload[1:])
			if err != nil {
				return err
			}
			s.Send(sealed)
		}
	}
	return errors.New("authentication does not end")
}
