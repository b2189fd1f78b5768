package serve

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync/atomic"
	"time"
)

const certificateInterval = time.Second

// openCertificate turns on TLS at the public listener, and follows changes to its files.
func (s *Server) openCertificate() error {
	var current atomic.Pointer[tls.Certificate]
	load := func() error {
		cert, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
		if err != nil { // as when only one of the two has been replaced yet
			return fmt.Errorf("read --tls-cert and --tls-key: %w", err)
		}
		current.Store(&cert)
		return nil
	}
	s.publicTLS = &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil },
		NextProtos:     protocols, MinVersion: tls.VersionTLS12,
	}
	s.Keep("this node keeps the certificate it has", certificateInterval, func(context.Context) error { return load() })
	return load()
}
