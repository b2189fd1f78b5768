package svid

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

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

// ReadFiles reads an SVID folder.
func ReadFiles(dir string) (f Files, _ error) {
	var errs [3]error
	f.Cert, errs[0] = os.ReadFile(filepath.Join(dir, CertFile))
	f.Key, errs[1] = os.ReadFile(filepath.Join(dir, KeyFile))
	f.Bundle, errs[2] = os.ReadFile(filepath.Join(dir, BundleFile))
	return f, cmp.Or(errs[:]...)
}

// Equal reports whether f and other are the same.
func (f Files) Equal(other Files) bool {
	return bytes.Equal(f.Cert, other.Cert) && bytes.Equal(f.Key, other.Key) && bytes.Equal(f.Bundle, other.Bundle)
}

// Write saves f in dir, each file atomically and for its owner only.
func (f Files) Write(dir string) error {
	err := os.MkdirAll(dir, 0o700)
	// A certificate must not replace the old one unless its key has.
	write := func(name string, data []byte) {
		if err == nil {
			err = renameio.WriteFile(filepath.Join(dir, name), data, 0o600, renameio.WithStaticPermissions(0o600))
		}
	}
	write(BundleFile, f.Bundle)
	write(KeyFile, f.Key)
	write(CertFile, f.Cert)
	return err
}

// Material is an SVID and its trust bundle, parsed. It is immutable.
type Material struct {
	Files
	SVID  *x509svid.SVID
	Roots *x509bundle.Bundle
}

// Parse checks that the files go together.
func (f Files) Parse() (*Material, error) {
	svid, err := x509svid.Parse(f.Cert, f.Key)
	if err != nil {
		return nil, err
	}
	roots, err := x509bundle.Parse(svid.ID.TrustDomain(), f.Bundle)
	if err == nil && roots.Empty() {
		err = fmt.Errorf("%s holds no certificate", BundleFile)
	}
	return &Material{f, svid, roots}, err
}

// Leaf returns the SVID's own certificate.
func (m *Material) Leaf() *x509.Certificate { return m.SVID.Certificates[0] }

// CheckDates returns an error unless the SVID is in force at now.
func (m *Material) CheckDates(now time.Time) error {
	switch leaf := m.Leaf(); {
	case now.After(leaf.NotAfter):
		return fmt.Errorf("the SVID expired at %s", leaf.NotAfter.Format(time.RFC3339))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("the SVID is not valid until %s", leaf.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// Identity is an SVID folder in use. It is safe for concurrent use.
type Identity struct {
	dir     string
	saving  sync.Mutex
	current atomic.Pointer[Material]
}

// Load reads an SVID folder.
func Load(dir string) (*Identity, error) {
	files, err := ReadFiles(dir)
	var m *Material
	if err == nil {
		m, err = files.Parse()
	}
	if err != nil {
		return nil, fmt.Errorf("read the SVID in %s: %w", dir, err)
	}
	i := &Identity{dir: dir}
	i.current.Store(m)
	return i, nil
}

// Replace saves files and uses them from now on. After an error the identity
// is as it was. Its SPIFFE ID never changes.
func (i *Identity) Replace(files Files) error {
	i.saving.Lock()
	defer i.saving.Unlock()
	m, err := files.Parse()
	switch {
	case err != nil || files.Equal(i.Current().Files):
		return err
	case m.SVID.ID != i.ID():
		return fmt.Errorf("the SVID is for %s, and this is %s", m.SVID.ID, i.ID())
	}
	if err = files.Write(i.dir); err == nil {
		i.current.Store(m)
	}
	return err
}

// Current returns the SVID and bundle in use.
func (i *Identity) Current() *Material { return i.current.Load() }

// ID returns the SPIFFE ID.
func (i *Identity) ID() spiffeid.ID { return i.Current().SVID.ID }

// GetX509SVID implements x509svid.Source.
func (i *Identity) GetX509SVID() (*x509svid.SVID, error) { return i.Current().SVID, nil }

// GetX509BundleForTrustDomain implements x509bundle.Source.
func (i *Identity) GetX509BundleForTrustDomain(td spiffeid.TrustDomain) (*x509bundle.Bundle, error) {
	return i.Current().Roots.GetX509BundleForTrustDomain(td)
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

// NewCSR returns a request for a certificate for key, in PEM.
func NewCSR(key crypto.Signer) (string, error) {
	der, err := x509.CreateCertificateRequest(rand.Reader, new(x509.CertificateRequest), key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})), err
}
