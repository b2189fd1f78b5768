// Package ca is the built-in certificate authority, which signs X.509 SVIDs.
package ca

import (
	"cmp"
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
	"slices"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
)

// How long certificates last.
const (
	ServiceTTL = 90 * 24 * time.Hour
	// NodeTTL is long, since a replica cannot renew while the control plane is down.
	NodeTTL = 365 * 24 * time.Hour
	MaxTTL  = 2 * NodeTTL
	rootTTL = 10 * 365 * 24 * time.Hour
)

// authority is a root with its key.
type authority struct {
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

func certPEM(cert *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
}

// generate returns a new root, and its key in PEM.
func generate(domain spiffeid.TrustDomain, now time.Time) (*authority, []byte, error) {
	key, keyPEM, err := NewKey()
	if err != nil {
		return nil, nil, err
	}
	a := &authority{domain: domain, key: key, cert: &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Corbel"}, CommonName: "Corbel CA", SerialNumber: rand.Text()},
		URIs:      []*url.URL{domain.ID().URL()},
		NotBefore: now.Add(-svid.Backdate), NotAfter: now.Add(rootTTL),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}}
	a.cert, err = a.certify(a.cert, key.Public())
	return a, keyPEM, err
}

func (a *authority) certify(template *x509.Certificate, key crypto.PublicKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key, a.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func parse(root *x509.Certificate, keyPEM []byte) (*authority, error) {
	pair, err := tls.X509KeyPair(certPEM(root), keyPEM)
	if err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	key, ok := pair.PrivateKey.(crypto.Signer)
	if !ok || len(root.URIs) != 1 {
		return nil, errors.New("read the CA: it names no trust domain")
	}
	domain, err := spiffeid.TrustDomainFromURI(root.URIs[0])
	return &authority{domain, root, key}, err
}

// Request describes an SVID.
type Request struct {
	ID  spiffeid.ID
	Key crypto.PublicKey
	// TTL is zero for the default.
	TTL time.Duration
	// Hosts are names and addresses for clients that check those and not the
	// SPIFFE ID, as curl does. A node always gets the loopback ones.
	Hosts []string
}

// Like describes an SVID with the names and the lifetime of leaf.
func Like(id spiffeid.ID, leaf *x509.Certificate) Request {
	r := Request{ID: id, Key: leaf.PublicKey, TTL: svid.Lifetime(leaf), Hosts: slices.Clone(leaf.DNSNames)}
	for _, ip := range leaf.IPAddresses {
		r.Hosts = append(r.Hosts, ip.String())
	}
	return r
}

func (a *authority) sign(r Request, now time.Time) (*x509.Certificate, error) {
	ttl, hosts := cmp.Or(r.TTL, ServiceTTL), slices.Clone(r.Hosts)
	if svid.RoleOf(r.ID).IsNode() {
		ttl, hosts = cmp.Or(r.TTL, NodeTTL), append(hosts, "localhost", "127.0.0.1", "::1")
	}
	switch {
	case !r.ID.MemberOf(a.domain):
		return nil, problem.Newf(problem.BadRequest, "%s is outside this CA's trust domain, %s", r.ID, a.domain.IDString())
	case r.ID.Path() == "":
		return nil, problem.Newf(problem.BadRequest, "an SVID needs a path, such as %s/service/nova", r.ID)
	case now.Before(a.cert.NotBefore) || now.After(a.cert.NotAfter):
		return nil, problem.New(problem.Unavailable, "by this node's clock the CA's root is not in force")
	case ttl < 0 || ttl > MaxTTL:
		return nil, problem.Newf(problem.BadRequest, "the lifetime must be at most %s", MaxTTL)
	}
	leaf := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Corbel"}},
		URIs:      []*url.URL{r.ID.URL()},
		NotBefore: now.Add(-svid.Backdate), NotAfter: now.Add(min(ttl, a.cert.NotAfter.Sub(now))),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	leaf, err := a.certify(leaf, r.Key)
	if err != nil {
		return nil, problem.Newf(problem.BadRequest, "no certificate can be made for this key and these hosts: %v", err)
	}
	return leaf, nil
}
