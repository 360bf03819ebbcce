package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const backendForm = "mysql://user:password@host:port"

// Flags are what a command line can give in place of a file. Any of them may be empty.
type Flags struct {
	Backend   string   // the URL of the one server, whose account is both the only user and the node's account
	Listen    []string // the MySQL door's addresses
	KV        []string // the kv door's addresses
	Dir       string   // where the kv door stores its data
	NoPersist bool     // the kv door keeps nothing
	// KVPassword is nil if none was given. An empty one opens the kv door on purpose.
	KVPassword *string
}

// Config builds the file that says the same as the flags and reads it, so that both get the same defaults and checks.
func (f Flags) Config() (*Config, error) {
	doors := map[string]*Value{}
	if f.Backend != "" {
		account, address, err := splitBackendURL(f.Backend)
		if err != nil {
			return nil, errorAt("--backend", 0, "%v", err)
		}
		doors["mysql"] = mapping(map[string]*Value{
			"listen": literals(f.Listen),
			"users":  mapping(map[string]*Value{"name": literal(account.Name), "password": literal(account.Password)}),
			"nodes":  mapping(map[string]*Value{"name": literal("n1"), "primary": literal(address)}),
		})
	}
	if f.KV != nil {
		doors["kv"] = f.kvSection()
	}
	if err := cmp.Or(checkAddressFlag("--listen", f.Listen), checkAddressFlag("--kv", f.KV)); err != nil {
		return nil, err
	}
	for _, given := range f.KV {
		address, _ := ParseListenAddress(strings.TrimSpace(given)) // it was checked above
		if f.KVPassword == nil && !IsLocal(address) {
			return nil, errorAt("--kv", 0, `%s is not loopback, so it needs a password; set CARPOOL_KV_PASSWORD, or give --kv-password "" to let anyone in`, Quote(address))
		}
	}
	return (&source{file: "command line"}).read(mapping(doors))
}

func (f Flags) kvSection() *Value {
	keys := map[string]*Value{"listen": literals(f.KV), "persist": literal(strconv.FormatBool(!f.NoPersist))}
	if f.Dir != "" {
		keys["dir"] = literal(f.Dir)
	}
	if f.KVPassword != nil {
		keys["password"] = literal(*f.KVPassword)
	}
	return mapping(keys)
}

func CheckListenFlag(address string) error { return checkAddressFlag("--listen", []string{address}) }

func checkAddressFlag(flag string, addresses []string) error {
	return key{tag: `type:"listener"`}.read(reflect.ValueOf(new([]string)).Elem(), input{Value: literals(addresses), source: &source{file: flag}})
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
	if err := checkName(account.Name, 128); err != nil {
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
	address, err = ParseServerAddress(server)
	if err != nil {
		return User{}, "", errors.New("the server must be a host, or host:port with a port from 1 to 65535")
	}
	return account, address, nil
}

// literal is a value that takes nothing from the environment.
func literal(text string) *Value { return scalar(escapeReferences(text), 0) }

func literals(texts []string) *Value {
	return &Value{kind: yaml.SequenceNode, items: Map(texts, literal)}
}

func mapping(values map[string]*Value) *Value {
	v := &Value{kind: yaml.MappingNode}
	for key, value := range values {
		v.Entries = append(v.Entries, Entry{Key: key, Value: value})
	}
	return v
}
