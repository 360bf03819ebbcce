package config

import (
	"strings"
	"testing"
)

func TestFlagsEqualTheFile(t *testing.T) {
	cfg, err := Flags{Backend: "mysql://app:pw@db", Listen: []string{"7000", "unix:/s"}, KV: []string{"7001"}, Dir: "data"}.Config()
	if err != nil {
		t.Fatal(err)
	}
	expectEqual(t, cfg, mustParse(t, "mysql: {listen: [7000, 'unix:/s'], users: {name: app, password: pw}, nodes: {name: n1, primary: db}}\nkv: {listen: 7001, dir: data}"))
}

func TestBackendURLs(t *testing.T) {
	for url, want := range map[string][3]string{
		"mysql://root@db":                 {"root", "", "db:3306"},
		"mysql://a%40b:p%3A%25+@db:3307/": {"a@b", "p:%+", "db:3307"},
		"mysql://a:p@s/s?#:@[::1]":        {"a", "p@s/s?#:", "[::1]:3306"},
		"mysql://a:$${X}${Y}@db":          {"a", "$${X}${Y}", "db:3306"},
	} {
		cfg, err := Flags{Backend: url}.Config()
		if err != nil {
			t.Fatalf("%s: %v", url, err)
		}
		node := cfg.MySQL.Nodes[0]
		expectEqual(t, [3]string{node.User, node.Password, node.Primary}, want)
		expectEqual(t, cfg.MySQL.Listen, []string{"127.0.0.1:9696"})
	}
}

func TestBackendErrorsHideThePassword(t *testing.T) {
	for url, cause := range map[string]string{
		"app:hunter2@tcp(db)/":           "must look like",
		"redis://app:hunter2@db":         "must look like",
		"mysql://app:hunter2":            "no user",
		"mysql://:hunter2@db":            "no user",
		"mysql://app:hunter2%zz@db":      "percent-escape",
		"mysql://app:hunter2@":           "must be a host",
		"mysql://app:x@db:hunter2":       "must be a host",
		"mysql://app:hunter2@db/shop":    "no database",
		"mysql://app:hunter2@db?tls=yes": "no options",
	} {
		_, err := Flags{Backend: url}.Config()
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", url, err, cause)
		}
	}
}

func TestTheKVFlagNeedsAPasswordBeyondLoopback(t *testing.T) {
	flags := Flags{KV: []string{"7000", "0.0.0.0:7001"}}
	if _, err := flags.Config(); err == nil || !strings.Contains(err.Error(), `--kv-password ""`) {
		t.Errorf("got %v", err)
	}
	for _, password := range []string{"", "a ${B}"} {
		flags.KVPassword = &password
		cfg, err := flags.Config()
		if err != nil {
			t.Fatal(err)
		}
		expectEqual(t, cfg.KV.Password, password)
	}
}
