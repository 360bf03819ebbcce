package mysql_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/testbed"
)

// writeCertificate makes name.pem and name.key, self-signed for loopback, and returns a client's trust in them.
func writeCertificate(t *testing.T, dir, name string) *tls.Config {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	must(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	must(t, os.WriteFile(filepath.Join(dir, name+".pem"), certificate, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, name+".key"), pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600))
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	trust.RootCAs.AppendCertsFromPEM(certificate)
	return trust
}

func TestTLSToClients(t *testing.T) {
	dir := t.TempDir()
	trust := writeCertificate(t, dir, "proxy")
	eachNetwork(t, func(t *testing.T, c *cluster, network netloop.Options) {
		for _, required := range []string{"false", "true"} {
			p := c.proxy(t, setup{dir: dir, network: network, mysql: "tls: {cert: proxy.pem, key: proxy.key, required: " + required + "}"})
			connect(t, p.addr, login{tls: trust}).expect("SELECT REPEAT('x', 1000000)", strings.Repeat("x", 1000000))
			if _, refusal := tryConnect(t, p.addr, login{}); required == "true" {
				expectError(t, refusal, wire.CodeInsecureTransport, "tls.required")
			} else if refusal != nil {
				t.Error(refusal)
			}
		}
	})
}

func TestTLSIsOfferedWithoutACertificate(t *testing.T) {
	eachNetwork(t, func(t *testing.T, c *cluster, network netloop.Options) {
		p := c.proxy(t, setup{network: network})
		connect(t, p.addr, login{tls: &tls.Config{InsecureSkipVerify: true}}).expect("SELECT 1", "1")
	})
}

func TestTLSToServers(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"server", "proxy"} {
		writeCertificate(t, dir, name)
	}
	eachFlavor(t, func(t *testing.T, c *cluster) {
		server, err := testbed.Start(t.Context(), c.flavor, testbed.Options{Args: []string{
			"--ssl-cert=" + dir + "/server.pem", "--ssl-key=" + dir + "/server.key", "--ssl-ca=" + dir + "/proxy.pem",
		}})
		must(t, err)
		defer server.Stop()
		must(t, server.Exec(t.Context(), "CREATE USER strict IDENTIFIED BY 'strict' REQUIRE X509"))
		try := func(settings string) *wire.Error {
			p := c.proxy(t, setup{dir: dir, nodes: []string{server.Addr}, node: "tls: {" + settings + "}", users: "{name: strict, password: strict}"})
			_, refusal := tryConnect(t, p.addr, login{user: "strict", password: "strict"})
			return refusal
		}
		if refusal := try("ca: server.pem, cert: proxy.pem, key: proxy.key"); refusal != nil {
			t.Error(refusal)
		}
		expectError(t, try("ca: server.pem"), wire.CodeAccessDenied, "node n1")
		expectError(t, try("ca: proxy.pem"), wire.CodeUnreachable, "unknown authority")
		expectError(t, try("enabled: true"), wire.CodeUnreachable, "certificate")
		expectError(t, try("ca: server.pem, server_name: elsewhere"), wire.CodeUnreachable, "elsewhere")
		for _, settings := range []string{"verify: ca, ca: server.pem, server_name: elsewhere", "verify: none"} {
			if refusal := try(settings + ", cert: proxy.pem, key: proxy.key"); refusal != nil {
				t.Errorf("%s: %v", settings, refusal)
			}
		}
		expectError(t, try("verify: ca, ca: proxy.pem"), wire.CodeUnreachable, "unknown authority")
	})
}
