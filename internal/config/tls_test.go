package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Certificates that work are tested with the door.
func TestTLSMistakesGiveTheirLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	const start = "mysql:\n  users: [{name: app, password: pw}]\n  nodes:\n    - name: n1\n      primary: db\n"
	for last, want := range map[string]string{
		"  tls: {cert: c.yaml}":              `:6: mysql.tls: give both "cert" and "key"`,
		"  tls: {required: true}":            `:6: mysql.tls: "required" needs`,
		"  tls: {cert: gone.pem, key: k}":    "gone.pem: no such file",
		"  tls: {cert: c.yaml, key: c.yaml}": ":6: mysql.tls: " + path + " and " + path + ": ",
		"      tls: {ca: c.yaml}":            ":6: mysql.nodes.tls: " + path + " has no certificate",
		"      tls: true":                    `:6: mysql.nodes.tls: expected keys, such as "enabled"`,
	} {
		if err := os.WriteFile(path, []byte(start+last), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", last, err, want)
		}
	}
}
