package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
)

func (t *ListenerTLS) finish(in input) error {
	if t.Required && t.Cert == "" {
		return in.with(in.At("required")).errorf(`"required" needs "cert" and "key"`)
	}
	pair, err := loadKeyPair(t.Cert, t.Key, in.dir != "", in)
	if pair != nil {
		t.Config = &tls.Config{Certificates: pair, MinVersion: tls.VersionTLS12}
	}
	return err
}

func (t *NodeTLS) finish(in input) error {
	if in.At("enabled").IsEmpty() {
		t.Enabled = t.CA != "" || t.Cert != "" || t.ServerName != ""
	}
	readFiles := t.Enabled && in.dir != ""
	pair, err := loadKeyPair(t.Cert, t.Key, readFiles, in)
	if err != nil || !readFiles {
		return err
	}
	t.Config = &tls.Config{Certificates: pair, ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if t.CA == "" {
		return nil
	}
	authorities, err := ReadFile(t.CA)
	if err != nil {
		return in.errorf("%v", err)
	}
	t.Config.RootCAs = x509.NewCertPool()
	if !t.Config.RootCAs.AppendCertsFromPEM(authorities) {
		return in.errorf("%s has no certificate in PEM", t.CA)
	}
	return nil
}

// loadKeyPair checks that the two paths come together. It returns nil without them, or without readFiles.
func loadKeyPair(certPath, keyPath string, readFiles bool, in input) ([]tls.Certificate, error) {
	if (certPath == "") != (keyPath == "") {
		return nil, in.errorf(`give both "cert" and "key"`)
	}
	if certPath == "" || !readFiles {
		return nil, nil
	}
	cert, certErr := ReadFile(certPath)
	key, keyErr := ReadFile(keyPath)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, in.errorf("%v", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, in.errorf("%s and %s: %v", certPath, keyPath, err)
	}
	return []tls.Certificate{pair}, nil
}

// For returns the settings for one of the node's servers, or nil without TLS.
func (t *NodeTLS) For(address string) *tls.Config {
	if t.Config == nil || t.ServerName != "" {
		return t.Config
	}
	named := t.Config.Clone()
	named.ServerName = "localhost"
	if network, target := SplitAddress(address); network == "tcp" {
		named.ServerName, _, _ = net.SplitHostPort(target)
	}
	return named
}
