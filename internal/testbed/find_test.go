package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	mariadbVersion = "Ver 10.11.19-MariaDB-0+deb12u1 for debian-linux-gnu"
	mysqlVersion   = "Ver 8.4.2 for Linux on x86_64"
)

// fakePrograms makes a directory of programs that only print their version.
func fakePrograms(t *testing.T, version string, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho '"+version+"'\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestChooseFlavors(t *testing.T) {
	mariadb := fakePrograms(t, mariadbVersion, "mariadbd", "mysqld")
	mysql := fakePrograms(t, mysqlVersion, "mysqld")
	tests := []struct {
		searchPath searchPath
		list, want string
	}{
		{searchPath{mysql, mariadb}, "", "[mariadb] <nil>"},
		{searchPath{mysql}, "", "[mysql] <nil>"},
		{searchPath{mariadb, mysql}, "mysql, mariadb,mysql", "[mysql mariadb] <nil>"},
		{searchPath{mariadb}, "mariadb,mysql", "mysql is not installed: run scripts/install mysql"},
		{searchPath{mariadb}, "postgres", `unknown server "postgres"`},
		{nil, "", "run scripts/install server"},
	}
	for _, test := range tests {
		flavors, err := test.searchPath.choose(test.list)
		if got := fmt.Sprint(flavors, err); !strings.Contains(got, test.want) {
			t.Errorf("choose(%q) = %s, want %s", test.list, got, test.want)
		}
	}
}

func TestClientMatchesTheServer(t *testing.T) {
	mariadb := fakePrograms(t, mariadbVersion, "mysql")
	mysql := fakePrograms(t, mysqlVersion, "mysql")
	server := installation{flavor: MySQL, server: filepath.Join(t.TempDir(), "mysqld")}
	tests := []struct {
		searchPath searchPath
		want       string
	}{
		{searchPath{mariadb, mysql}, filepath.Join(mysql, "mysql")},
		{searchPath{mariadb}, filepath.Join(mariadb, "mysql")},
		{nil, ""},
	}
	for _, test := range tests {
		if got := test.searchPath.client(server); got != test.want {
			t.Errorf("client in %v = %q, want %q", test.searchPath, got, test.want)
		}
	}
}
