package config

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

const backendForm = "mysql://user:password@host:port"

// FromBackend returns the configuration of a proxy for the one server at
// backendURL. The URL's account is both the only user and the node's account.
// With no listen address, the default one applies.
func FromBackend(backendURL string, listen []string) (*Config, error) {
	account, address, err := splitBackendURL(backendURL)
	if err != nil {
		return nil, &Error{File: "--backend", Cause: err.Error()}
	}
	listeners := &node{kind: listNode}
	for _, address := range listen {
		if err := CheckListenFlag(address); err != nil {
			return nil, err
		}
		listeners.items = append(listeners.items, literal(address))
	}
	// Reading it as a file would be read gives it the same defaults and checks.
	root := mapping(map[string]*node{"mysql": mapping(map[string]*node{
		"listen": listeners,
		"users":  mapping(map[string]*node{"name": literal(account.Name), "password": literal(account.Password)}),
		"nodes":  mapping(map[string]*node{"name": literal("n1"), "primary": literal(address)}),
	})})
	var cfg Config
	if err := fileSchema.read(&cfg, input{node: root}); err != nil {
		if located, ok := errors.AsType[*Error](err); ok {
			located.File = "command line"
		}
		return nil, err
	}
	return &cfg, nil
}

// CheckListenFlag validates an address given to --listen.
func CheckListenFlag(address string) error {
	if _, err := parseListenAddress(address); err != nil {
		return &Error{File: "--listen", Cause: fmt.Sprintf("%s %v", quote(address), err)}
	}
	return nil
}

// splitBackendURL does without url.Parse, which quotes the URL in its errors
// and cuts a password at an unescaped #, ? or /. No error repeats any part.
func splitBackendURL(backendURL string) (account User, address string, err error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(backendURL), "://")
	if !ok || !strings.EqualFold(scheme, "mysql") {
		return User{}, "", errors.New("the URL must look like " + backendForm)
	}
	at := strings.LastIndexByte(rest, '@')
	user, password, _ := strings.Cut(rest[:max(at, 0)], ":")
	if user == "" {
		return User{}, "", errors.New("the URL names no user; write " + backendForm)
	}
	var userErr, passwordErr error
	account.Name, userErr = url.PathUnescape(user)
	account.Password, passwordErr = url.PathUnescape(password)
	if userErr != nil || passwordErr != nil {
		return User{}, "", errors.New("the user or password has a bad percent-escape; write % as %25")
	}
	if _, err := accountName.parse(account.Name); err != nil {
		return User{}, "", fmt.Errorf("the user's name %w", err)
	}
	server := rest[at+1:]
	if strings.ContainsAny(server, "?#") {
		return User{}, "", errors.New("the URL takes no options; use a configuration file")
	}
	server, database, _ := strings.Cut(server, "/")
	if database != "" {
		return User{}, "", errors.New("the URL takes no database, as each client chooses its own; write " + backendForm)
	}
	if address, err = parseServerAddress(server); err != nil {
		return User{}, "", errors.New("the server must be a host, or host:port with a port from 1 to 65535")
	}
	return account, address, nil
}

func literal(text string) *node {
	return &node{kind: scalarNode, text: escapeReferences(text)}
}

func mapping(values map[string]*node) *node {
	n := &node{kind: mapNode}
	for key, value := range values {
		n.entries = append(n.entries, entry{key: key, value: value})
	}
	return n
}
