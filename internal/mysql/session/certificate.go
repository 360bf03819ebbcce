package session

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"sync"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// selfSigned returns the process's own certificate, for a file that names none. As with a server, TLS is always offered,
// since some clients refuse to do without. The key never leaves memory.
var selfSigned = sync.OnceValues(func() (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Carpool"},
		NotBefore: time.Now().AddDate(0, 0, -1), // A client's clock may be behind.
		NotAfter:  time.Now().AddDate(10, 0, 0),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	pair := tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
})

func (s *session) startTLS(t *netloop.Task) (err error) {
	settings := s.generation.config.TLS.Config
	if settings == nil {
		settings, err = selfSigned()
		if err != nil {
			return err
		}
		s.selfSigned = settings.Certificates[0].Certificate[0]
	}
	return s.out.StartTLS(t, tls.Server, settings)
}

// vouchForCertificate returns the text for the OK that ends a login. It is empty unless the session uses the self-signed certificate.
func (s *session) vouchForCertificate(password string) []byte {
	if s.selfSigned == nil || password == "" {
		return nil
	}
	return wire.CertificateProof(password, s.scramble, s.selfSigned)
}
