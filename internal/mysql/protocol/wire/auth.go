package wire

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// The authentication plugins that Carpool speaks.
const (
	PluginNative = "mysql_native_password"
	PluginSHA2   = "caching_sha2_password"
)

// The steps of caching_sha2_password.
const (
	SHA2RequestKey   = 2
	SHA2Accepted     = 3
	SHA2NeedPassword = 4
)

// KnownPlugin reports whether Proof can answer for plugin.
func KnownPlugin(plugin string) bool { return plugin == PluginNative || plugin == PluginSHA2 }

// NewScramble returns a random challenge. Clients treat it as text, so it is printable.
func NewScramble() []byte { return []byte(rand.Text()[:scrambleSize]) }

// Proof is what a client that knows password answers to scramble.
func Proof(plugin, password string, scramble []byte) []byte {
	if password == "" {
		return nil
	}
	if plugin == PluginSHA2 {
		once := sha256.Sum256([]byte(password))
		twice := sha256.Sum256(once[:])
		proof := sha256.Sum256(append(twice[:], scramble...))
		subtle.XORBytes(proof[:], proof[:], once[:])
		return proof[:]
	}
	once := sha1.Sum([]byte(password))
	twice := sha1.Sum(once[:])
	proof := sha1.Sum(append(bytes.Clone(scramble), twice[:]...))
	subtle.XORBytes(proof[:], proof[:], once[:])
	return proof[:]
}

// CertificateProof shows a client that a self-signed certificate, in DER, is that of a server that knows its password.
// MariaDB's clients, from 11.4, look for it in the OK that ends a login with PluginNative. Others ignore it.
func CertificateProof(password string, scramble, certificate []byte) []byte {
	const version = "\x01"
	once := sha1.Sum([]byte(password))
	twice := sha1.Sum(once[:])
	fingerprint := sha256.Sum256(certificate)
	return fmt.Appendf([]byte(version), "%X", sha256.Sum256(slices.Concat(twice[:], scramble, fingerprint[:])))
}

func CheckProof(plugin, password string, scramble, answer []byte) bool {
	if len(answer) == 1 && answer[0] == 0 { // how some clients say "no password"
		answer = nil
	}
	return subtle.ConstantTimeCompare(Proof(plugin, password, scramble), answer) == 1
}

// EncryptPassword seals password with the server's public key, for a
// caching_sha2_password login over a connection without TLS.
func EncryptPassword(password string, scramble, publicKeyPEM []byte) ([]byte, error) {
	block, _ := pem.Decode(publicKeyPEM)
	if block == nil || len(scramble) == 0 {
		return nil, errors.New("the server sent no public key")
	}
	parsed, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("the server's public key: %w", err)
	}
	key, ok := parsed.(*rsa.PublicKey)
	if !ok {
		return nil, errors.New("the server's public key is not RSA")
	}
	masked := appendTerminated(nil, password)
	for i := range masked {
		masked[i] ^= scramble[i%len(scramble)]
	}
	return rsa.EncryptOAEP(sha1.New(), rand.Reader, key, masked, nil)
}

// AppendAuthSwitch encodes the request to answer with another plugin.
func AppendAuthSwitch(dst []byte, plugin string, scramble []byte) []byte {
	return appendTerminated(appendTerminated(append(dst, MarkEnd), plugin), scramble)
}

// ParseAuthSwitch decodes what AppendAuthSwitch encodes. The result does not point into payload.
func ParseAuthSwitch(payload []byte) (plugin string, scramble []byte) {
	r := NewReader(payload)
	r.Byte()
	plugin = string(r.terminated())
	return plugin, bytes.Clone(r.Bytes(min(r.Len(), scrambleSize)))
}
