package operator

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/ca"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
)

// SVIDRequest asks for an SVID. The private key stays with whoever asks.
type SVIDRequest struct {
	SpiffeID string `json:"spiffe_id"`
	// CSR is a PEM certificate request, of which only the key is used.
	CSR        string   `json:"csr"`
	TTLSeconds uint32   `json:"ttl_seconds,omitzero"`
	Hosts      []string `json:"hosts,omitempty"`
}

// SVID is a certificate with its trust bundle, in PEM.
type SVID struct {
	Certificate string    `json:"certificate"`
	Bundle      string    `json:"bundle"`
	ExpiresAt   time.Time `json:"expires_at"`
}

type svidEvent struct {
	SpiffeID  string    `json:"spiffe_id"`
	Serial    string    `json:"serial"`
	Hosts     []string  `json:"hosts,omitempty"`
	ExpiresAt time.Time `json:"expires_at"`
}

// IssueSVID signs an SVID with the built-in CA.
func (s *Service) IssueSVID(ctx context.Context, by svid.Peer, req SVIDRequest) (issued SVID, err error) {
	err = s.view(ctx, by, iam.OpSVIDIssue, func(*store.Snapshot) error {
		parsed, err := req.parse()
		if err != nil {
			return err
		}
		cert, certPEM, err := s.CA.Sign(parsed, time.Now())
		if err != nil {
			return err
		}
		issued = SVID{string(certPEM), string(s.CA.Bundle()), cert.NotAfter}
		return audit.Record(s.Audit, "svid.issued", by.ID.String(), svidEvent{req.SpiffeID, cert.SerialNumber.Text(16), req.Hosts, cert.NotAfter})
	})
	return issued, err
}

func (r SVIDRequest) parse() (ca.Request, error) {
	id, err := spiffeid.FromString(r.SpiffeID)
	if err != nil {
		return ca.Request{}, problem.Newf(problem.BadRequest, "%.80q is not a SPIFFE ID: %v", r.SpiffeID, err)
	}
	block, _ := pem.Decode([]byte(r.CSR))
	csr, err := x509.ParseCertificateRequest(cmp.Or(block, new(pem.Block)).Bytes)
	if err != nil || csr.CheckSignature() != nil {
		return ca.Request{}, problem.New(problem.BadRequest, "csr is not a signed certificate request in PEM")
	}
	return ca.Request{ID: id, Key: csr.PublicKey, TTL: cmp.Or(time.Duration(r.TTLSeconds)*time.Second, ca.DefaultTTL), Hosts: r.Hosts}, nil
}
