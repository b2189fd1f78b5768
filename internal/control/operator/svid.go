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

type svidEvent struct {
	SpiffeID  string    `json:"spiffe_id"`
	Hosts     []string  `json:"hosts,omitempty"`
	ExpiresAt time.Time `json:"expires_at"`
}

// IssueSVID signs an SVID with the built-in CA.
func (s *Service) IssueSVID(ctx context.Context, by svid.Peer, req SVIDRequest) (svid.Issued, error) {
	if err := s.view(ctx, by, iam.OpSVIDIssue, func(*store.Snapshot) error { return nil }); err != nil {
		return svid.Issued{}, err
	}
	id, err := spiffeid.FromString(req.SpiffeID)
	if err != nil {
		return svid.Issued{}, problem.Newf(problem.BadRequest, "%.80q is not a SPIFFE ID: %v", req.SpiffeID, err)
	}
	return s.sign(ctx, by, "svid.issued", ca.Request{ID: id, TTL: time.Duration(req.TTLSeconds) * time.Second, Hosts: req.Hosts}, req.CSR)
}

// RenewSVID gives a member of the cluster, or a service with an enabled caller
// record, another SVID like the one it has. An operator's is never renewed, so
// that its lifetime is a real limit.
func (s *Service) RenewSVID(ctx context.Context, by svid.Peer, req svid.Renewal) (svid.Issued, error) {
	err := s.Writer.View(ctx, func(snap *store.Snapshot) error {
		graph, err := s.Source.Read(snap)
		switch {
		case err != nil:
			return err
		case by.Role == svid.Operator:
			return problem.New(problem.NotPermitted, "an operator's SVID cannot renew itself: issue another")
		case by.Role.IsNode():
			return s.Members.CheckMember(by)
		}
		if _, unknown := graph.Trust().Callers.Match(by); unknown != nil {
			return unknown
		}
		return nil
	})
	if err != nil {
		return svid.Issued{}, err
	}
	return s.sign(ctx, by, "svid.renewed", ca.Like(by.ID, by.Leaf), req.CSR)
}

func (s *Service) sign(ctx context.Context, by svid.Peer, event string, req ca.Request, csrPEM string) (svid.Issued, error) {
	block, _ := pem.Decode([]byte(csrPEM))
	csr, err := x509.ParseCertificateRequest(cmp.Or(block, new(pem.Block)).Bytes)
	if err != nil || csr.CheckSignature() != nil {
		return svid.Issued{}, problem.New(problem.BadRequest, "csr is not a signed certificate request in PEM")
	}
	req.Key = csr.PublicKey
	issued, err := s.CA.Sign(ctx, req)
	if err == nil {
		err = audit.Record(s.Audit, event, by.ID.String(), svidEvent{req.ID.String(), req.Hosts, issued.ExpiresAt})
	}
	return issued, err
}

// Retirement says whether to drop the CA's previous root before the overlap has run.
type Retirement struct {
	Now bool `json:"now,omitzero"`
}

// RotateCA makes a new root the one that signs.
func (s *Service) RotateCA(ctx context.Context, by svid.Peer) error {
	if err := s.change(ctx, by, iam.OpSecretsManage, "ca.rotate", struct{}{}); err != nil {
		return err
	}
	return s.CA.Rotate(ctx)
}

// RetireCA stops trusting the previous root.
func (s *Service) RetireCA(ctx context.Context, by svid.Peer, how Retirement) error {
	if err := s.change(ctx, by, iam.OpSecretsManage, "ca.retire", how); err != nil {
		return err
	}
	return s.CA.Retire(ctx, how.Now)
}
