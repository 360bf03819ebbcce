package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
)

var filePath = grammar{"path", func(path string) (string, error) {
	if strings.ContainsAny(path, "\n\x00") {
		return "", errors.New("is not the path of a file")
	}
	return path, nil
}}

func checkPair(path, cert, key string, source *node) error {
	if (cert == "") != (key == "") {
		return errorAt(source.line, `%s: give both "cert" and "key"`, path)
	}
	return nil
}

func finishListenerTLS(t *ListenerTLS, source *node) error {
	if t.Required && t.Cert == "" {
		return errorAt(source.at("required").line, `tls: "required" needs "cert" and "key"`)
	}
	return checkPair("tls", t.Cert, t.Key, source)
}

func finishNodeTLS(t *NodeTLS, source *node) error {
	if source.at("enabled").isEmpty() {
		t.Enabled = t.CA != "" || t.Cert != "" || t.ServerName != ""
	}
	return checkPair("mysql.nodes.tls", t.Cert, t.Key, source)
}

// loadCertificates reads the files of every tls section, whose relative paths start at dir.
func loadCertificates(cfg *Config, dir string, root *node) error {
	source, files := root.at("mysql"), pemFiles(dir)
	if cfg.KV != nil {
		if err := cfg.KV.TLS.load(files); err != nil {
			return errorAt(root.at("kv").at("tls").line, "kv.tls: %v", err)
		}
	}
	if cfg.Ingest != nil {
		if err := cfg.Ingest.TLS.load(files); err != nil {
			return errorAt(root.at("ingest").at("tls").line, "ingest.tls: %v", err)
		}
	}
	if cfg.MySQL == nil {
		return nil
	}
	if err := cfg.MySQL.TLS.load(files); err != nil {
		return errorAt(source.at("tls").line, "mysql.tls: %v", err)
	}
	for i, item := range source.at("nodes").asList() {
		if n := &cfg.MySQL.Nodes[i]; n.TLS.Enabled {
			if err := n.TLS.load(files); err != nil {
				return errorAt(item.at("tls").line, "mysql.nodes.tls: %v", err)
			}
		}
	}
	return nil
}

func (t *ListenerTLS) load(files pemFiles) error {
	if t.Cert == "" {
		return nil
	}
	pairs, err := files.pair(t.Cert, t.Key)
	t.Config = &tls.Config{Certificates: pairs, MinVersion: tls.VersionTLS12}
	return err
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

func (t *NodeTLS) load(files pemFiles) (err error) {
	t.Config = &tls.Config{ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		authorities, err := files.read(t.CA)
		if err != nil {
			return err
		}
		if t.Config.RootCAs = x509.NewCertPool(); !t.Config.RootCAs.AppendCertsFromPEM(authorities) {
			return fmt.Errorf("%s has no certificate in PEM", t.CA)
		}
	}
	if t.Cert != "" {
		t.Config.Certificates, err = files.pair(t.Cert, t.Key)
	}
	return err
}

// pemFiles is the directory of the configuration file.
type pemFiles string

func (dir pemFiles) read(path string) ([]byte, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(string(dir), path)
	}
	data, err := readBounded(path)
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %s", path, formatSize(maxFileSize))
	}
	return data, err
}

func (dir pemFiles) pair(certPath, keyPath string) ([]tls.Certificate, error) {
	cert, err := dir.read(certPath)
	if err != nil {
		return nil, err
	}
	key, err := dir.read(keyPath)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certPath, keyPath, err)
	}
	return []tls.Certificate{pair}, nil
}
