package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/corbel-iam/corbel/internal/svid"
)

// Source gives the service's SVID and the bundle of its trust domain, as
// go-spiffe's workloadapi.X509Source does. It is asked for each new connection.
type Source interface {
	x509svid.Source
	x509bundle.Source
}

// source returns what gives each new connection its Source.
func (cfg *Config) source(log *slog.Logger) (func() Source, error) {
	given, dir := cfg.Source, cfg.SVIDDir
	switch {
	case (given == nil) == (dir == ""):
		return nil, errors.New("give either an SVID folder or a source")
	case given != nil:
		return func() Source { return given }, nil
	}
	first, err := svid.Load(dir)
	var last atomic.Pointer[svid.Identity]
	last.Store(first)
	return func() Source {
		// Files that are half replaced fail here, and are read again for the next connection.
		if identity, err := svid.Load(dir); err != nil {
			log.Warn("corbel client keeps the SVID it has", "error", err)
		} else {
			last.Store(identity)
		}
		return last.Load()
	}, err
}

// tlsFor accepts only a Corbel node as the server, since any other would be
// handed users' tokens. It must be of the service's own trust domain: a source
// may hold federated bundles too, and their owners name their own workloads.
func tlsFor(source Source) (*tls.Config, error) {
	own, err := source.GetX509SVID()
	if err != nil {
		return nil, fmt.Errorf("get the SVID: %w", err)
	}
	config := tlsconfig.MTLSClientConfig(own, source, tlsconfig.AdaptMatcher(func(id spiffeid.ID) error {
		if domain := own.ID.TrustDomain(); !id.MemberOf(domain) || !svid.RoleOf(id).IsNode() {
			return fmt.Errorf("%s is not a Corbel node of %s", id, domain)
		}
		return nil
	}))
	config.NextProtos, config.DynamicRecordSizingDisabled = []string{"http/1.1"}, true
	return config, nil
}
