// Package ca is the built-in certificate authority, which signs X.509 SVIDs.
package ca

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
)

// How long certificates last.
const (
	DefaultTTL = 90 * 24 * time.Hour
	MaxTTL     = 2 * 365 * 24 * time.Hour
	rootTTL    = 10 * 365 * 24 * time.Hour
	// backdate lets a machine whose clock is behind accept a new certificate.
	backdate = 5 * time.Minute
)

// Authority signs the SVIDs of one trust domain.
type Authority struct {
	domain spiffeid.TrustDomain
	cert   *x509.Certificate
	key    crypto.Signer
}

// NewKey returns a private key for an SVID, and its PEM.
func NewKey() (crypto.Signer, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

func certPEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// Generate returns the certificate and key of a new authority, in PEM.
func Generate(domain spiffeid.TrustDomain, now time.Time) ([]byte, error) {
	key, keyPEM, err := NewKey()
	if err != nil {
		return nil, err
	}
	root := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Corbel"}, CommonName: "Corbel CA", SerialNumber: rand.Text()},
		URIs:      []*url.URL{domain.ID().URL()},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(rootTTL),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	return append(certPEM(der), keyPEM...), err
}

// Parse reads what Generate returned.
func Parse(data []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	key, ok := pair.PrivateKey.(crypto.Signer)
	if !ok || len(pair.Leaf.URIs) != 1 {
		return nil, errors.New("read the CA: it names no trust domain")
	}
	domain, err := spiffeid.TrustDomainFromURI(pair.Leaf.URIs[0])
	return &Authority{domain, pair.Leaf, key}, err
}

// TrustDomain returns the domain that a signs for.
func (a *Authority) TrustDomain() spiffeid.TrustDomain { return a.domain }

// Bundle returns the trust bundle, in PEM.
func (a *Authority) Bundle() []byte { return certPEM(a.cert.Raw) }

// Request describes an SVID.
type Request struct {
	ID  spiffeid.ID
	Key crypto.PublicKey
	TTL time.Duration
	// Hosts are names and addresses for clients that check those and not the
	// SPIFFE ID, as curl does. A node always gets the loopback ones.
	Hosts []string
}

// Sign returns an SVID and its PEM.
func (a *Authority) Sign(r Request, now time.Time) (*x509.Certificate, []byte, error) {
	switch {
	case !r.ID.MemberOf(a.domain):
		return nil, nil, problem.Newf(problem.BadRequest, "%s is outside this CA's trust domain, %s", r.ID, a.domain.IDString())
	case r.ID.Path() == "":
		return nil, nil, problem.Newf(problem.BadRequest, "an SVID needs a path, such as %s/service/nova", r.ID)
	case r.TTL <= 0 || r.TTL > MaxTTL:
		return nil, nil, problem.Newf(problem.BadRequest, "the lifetime must be above zero and at most %s", MaxTTL)
	}
	leaf := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Corbel"}},
		URIs:      []*url.URL{r.ID.URL()},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(min(r.TTL, a.cert.NotAfter.Sub(now))),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	if svid.RoleOf(r.ID).IsNode() {
		r.Hosts = append([]string{"localhost", "127.0.0.1", "::1"}, r.Hosts...)
	}
	for _, host := range r.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, a.cert, r.Key, a.key)
	if err == nil {
		leaf, err = x509.ParseCertificate(der)
	}
	if err != nil {
		return nil, nil, problem.Newf(problem.BadRequest, "no certificate can be made for this key and these hosts: %v", err)
	}
	return leaf, certPEM(der), nil
}
