package svid

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/google/renameio/v2"
	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

// The files of an SVID folder.
const (
	CertFile   = "svid.pem"
	KeyFile    = "svid_key.pem"
	BundleFile = "svid_bundle.pem"
)

// Files is the content of an SVID folder, in PEM.
type Files struct{ Cert, Key, Bundle []byte }

// Write saves the files that f has in dir, each atomically and for its owner only.
func (f Files) Write(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// The certificate goes last: it is what a reader watches for.
	for _, file := range []struct {
		name string
		data []byte
	}{{BundleFile, f.Bundle}, {KeyFile, f.Key}, {CertFile, f.Cert}} {
		if file.data == nil {
			continue
		}
		if err := renameio.WriteFile(filepath.Join(dir, file.name), file.data, 0o600, renameio.WithStaticPermissions(0o600)); err != nil {
			return err
		}
	}
	return nil
}

// Identity is an SVID with its trust bundle. It is safe for concurrent use.
type Identity struct {
	dir     string
	current atomic.Pointer[material]
}

type material struct {
	svid   *x509svid.SVID
	bundle *x509bundle.Bundle
}

// Load reads an SVID folder.
func Load(dir string) (*Identity, error) {
	i := &Identity{dir: dir}
	return i, i.Reload()
}

// Reload reads the folder again. After an error the identity is as it was.
func (i *Identity) Reload() error {
	svid, err := x509svid.Load(filepath.Join(i.dir, CertFile), filepath.Join(i.dir, KeyFile))
	if err != nil {
		return fmt.Errorf("read the SVID in %s: %w", i.dir, err)
	}
	bundle, err := x509bundle.Load(svid.ID.TrustDomain(), filepath.Join(i.dir, BundleFile))
	if err != nil {
		return fmt.Errorf("read the trust bundle in %s: %w", i.dir, err)
	}
	i.current.Store(&material{svid, bundle})
	return nil
}

// ID returns the SPIFFE ID.
func (i *Identity) ID() spiffeid.ID { return i.current.Load().svid.ID }

// GetX509SVID implements x509svid.Source.
func (i *Identity) GetX509SVID() (*x509svid.SVID, error) { return i.current.Load().svid, nil }

// GetX509BundleForTrustDomain implements x509bundle.Source.
func (i *Identity) GetX509BundleForTrustDomain(td spiffeid.TrustDomain) (*x509bundle.Bundle, error) {
	return i.current.Load().bundle.GetX509BundleForTrustDomain(td)
}

// ServerTLS accepts any SVID of the trust domain. What a peer may do is decided
// for each request.
func (i *Identity) ServerTLS() *tls.Config {
	config := tlsconfig.MTLSServerConfig(i, i, tlsconfig.AuthorizeAny())
	// A resumed session would skip the check against today's bundle.
	config.SessionTicketsDisabled = true
	return config
}

// ClientTLS accepts only a Corbel node as the server.
func (i *Identity) ClientTLS() *tls.Config {
	return tlsconfig.MTLSClientConfig(i, i, tlsconfig.AdaptMatcher(func(id spiffeid.ID) error {
		if !RoleOf(id).IsNode() {
			return fmt.Errorf("%s is not a Corbel node", id)
		}
		return nil
	}))
}
