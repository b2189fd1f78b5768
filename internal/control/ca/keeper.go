package ca

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/hex"
	"iter"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

const (
	secretPrefix = "ca/"
	// nodesRenewIn is how long running nodes get to move to a new root, in any case.
	nodesRenewIn = 8 * time.Second
)

func secretName(root *x509.Certificate) string {
	return secretPrefix + hex.EncodeToString(root.SubjectKeyId)
}

// Founding makes a CA, and returns its public record and its secrets.
func Founding(domain spiffeid.TrustDomain) (store.Op, map[string][]byte, error) {
	a, keyPEM, err := generate(domain, time.Now())
	if err != nil {
		return store.Op{}, nil, err
	}
	return store.Op{Key: schema.Bundle, Value: string(certPEM(a.cert))}, map[string][]byte{secretName(a.cert): keyPEM}, nil
}

// Keeper is the CA as any voter uses it: the roots are replicated to every
// node, and their keys are secrets.
type Keeper struct {
	Authz *commit.Writer
	Vault *secrets.Vault
}

// roots is the CA's public state.
type roots struct {
	bundle, cross string
	// certs has the root that signs first, and then any previous one.
	certs []*x509.Certificate
}

// ErrExternal means that there is no built-in CA.
var ErrExternal = problem.New(problem.Conflict, "this cluster has no built-in CA: its SVIDs come from elsewhere")

func readRoots(r store.Reader) (roots, error) {
	var state roots
	state.bundle, _ = r.Get(schema.Bundle)
	if state.cross, _ = r.Get(schema.CrossCert); state.bundle == "" {
		return state, ErrExternal
	}
	bundle, err := x509bundle.Parse(spiffeid.TrustDomain{}, []byte(state.bundle))
	if err == nil {
		state.certs = bundle.X509Authorities()
	}
	return state, err
}

// signer reads this node's own state, so that a voter can renew its SVID with no leader.
func (k *Keeper) signer(ctx context.Context) (*authority, roots, error) {
	var state roots
	err := k.Authz.Node.Store().Read(func(snap *store.Snapshot) (err error) {
		state, err = readRoots(snap)
		return err
	})
	if err != nil {
		return nil, state, err
	}
	keyPEM, err := k.Vault.Get(ctx, secretName(state.certs[0]))
	if err != nil {
		return nil, state, err
	}
	a, err := parse(state.certs[0], keyPEM)
	return a, state, err
}

// TrustDomain returns the domain of the CA that r reads.
func TrustDomain(r store.Reader) (spiffeid.TrustDomain, error) {
	state, err := readRoots(r)
	if err != nil {
		return spiffeid.TrustDomain{}, err
	}
	return spiffeid.TrustDomainFromURI(state.certs[0].URIs[0])
}

// Sign issues an SVID.
func (k *Keeper) Sign(ctx context.Context, r Request) (svid.Issued, error) {
	a, state, err := k.signer(ctx)
	if err := cmp.Or(err, k.Authz.Node.Clock().Check(time.Now())); err != nil {
		return svid.Issued{}, err
	}
	leaf, err := a.sign(r, time.Now())
	if err != nil {
		return svid.Issued{}, err
	}
	return svid.Issued{Certificate: string(certPEM(leaf)) + state.cross, Bundle: state.bundle, ExpiresAt: leaf.NotAfter}, nil
}

// Rotate makes a new root the one that signs, and keeps trusting the old. New
// SVIDs carry the new root as signed by the old, so a service whose bundle has
// only the old one accepts them too.
func (k *Keeper) Rotate(ctx context.Context) error {
	old, before, err := k.signer(ctx)
	if err != nil {
		return err
	}
	if len(before.certs) > 1 {
		return problem.New(problem.Conflict, "the root before this one is still trusted: run corbel ca retire first")
	}
	next, keyPEM, err := generate(old.domain, time.Now())
	if err != nil {
		return err
	}
	template := *next.cert
	template.SerialNumber = nil
	cross, err := old.certify(&template, next.cert.PublicKey)
	if err := cmp.Or(err, k.Vault.Put(ctx, secretName(next.cert), keyPEM)); err != nil {
		return err
	}
	return k.replace(ctx, before,
		store.Op{Key: schema.Bundle, Value: string(certPEM(next.cert)) + before.bundle}, store.Op{Key: schema.CrossCert, Value: string(certPEM(cross))})
}

// Retire stops trusting the previous root. Unless now is set, that must wait
// until a service's SVID from before the rotation would have expired.
func (k *Keeper) Retire(ctx context.Context, now bool) error {
	a, before, err := k.signer(ctx)
	if err != nil || len(before.certs) == 1 {
		return err
	}
	if due := a.cert.NotBefore.Add(svid.Backdate + ServiceTTL); !now && time.Now().Before(due) {
		return problem.Newf(problem.Conflict, "SVIDs of the previous root may be in use until %s: renew them all and give --now, or wait", due.Format(time.DateOnly))
	}
	select {
	case <-time.After(time.Until(a.cert.NotBefore.Add(svid.Backdate + nodesRenewIn))):
	case <-ctx.Done():
		return ctx.Err()
	}
	// The old key goes first. It signs nothing any more, and no rotation can begin until the bundle changes.
	if err := k.Vault.Prune(ctx, secretPrefix, secretName(a.cert)); err != nil {
		return err
	}
	return k.replace(ctx, before, store.Op{Key: schema.Bundle, Value: string(certPEM(a.cert))}, store.Op{Key: schema.CrossCert, Delete: true})
}

func (k *Keeper) replace(ctx context.Context, before roots, ops ...store.Op) error {
	_, err := k.Authz.Update(ctx, false, func(r store.Reader) (iter.Seq[store.Op], error) {
		if bundle, _ := r.Get(schema.Bundle); bundle != before.bundle {
			return nil, problem.New(problem.Conflict, "the CA was changed meanwhile")
		}
		return commit.Put(ops...), nil
	})
	return err
}
