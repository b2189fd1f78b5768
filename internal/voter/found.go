package voter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/ca"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

var errRestoredJoin = errors.New("a restored folder begins a cluster of its own, so its first start takes no --join: restore one voter, and join the others with empty folders")

// found begins a history, if the folder is empty and there is no cluster to
// join, or if it was restored or recovered. The authorization group is founded
// last, so that a start that is cut short is simply made again.
func (v *voter) found(authz, sealed *store.Store, keyring *secrets.Keyring, identity *svid.Identity) error {
	var public, private []store.Op
	var domain spiffeid.TrustDomain
	founding, single := true, v.options.SingleGroup
	err := authz.Read(func(snap *store.Snapshot) (err error) {
		switch empty := snap.Applied().Index == 0; {
		case snap.IsMember():
			founding = false
		case empty && len(v.Join) > 0:
			if founding = false; identity == nil {
				err = errors.New("--join needs --svid or --workload-api: on a voter, run corbel svid issue for a path under " + svid.Voter.Path())
			}
		case empty && identity != nil && v.SVID == "" && v.WorkloadAPI == "":
			// A founder signs its own SVID only once it has a state.
			err = &store.DamageError{Dir: v.Data.Store(), Cause: errors.New("it has been emptied")}
		case empty:
			if domain, err = spiffeid.TrustDomainFromString(v.options.TrustDomain); err != nil {
				return fmt.Errorf("--trust-domain: %w", err)
			}
			public, private, err = firstState(snap, keyring, domain, identity == nil)
		default:
			if saved, err := authz.LoadLog(); err != nil || len(v.Join) > 0 && !saved.Standing.Salvaged {
				return cmp.Or(err, errRestoredJoin)
			}
			if _, single = snap.Get(schema.SingleGroup); identity == nil {
				domain, err = ca.TrustDomain(snap)
			}
		}
		return err
	})
	if err != nil || !founding {
		return err
	}
	self := cluster.Member{SpiffeID: fmt.Sprintf("%s%s%08x", domain.IDString(), svid.Voter.Path(), cluster.RandomID()>>31), Address: v.address}
	if identity != nil {
		self.SpiffeID = identity.ID().String()
	}
	if single {
		public = slices.Concat(public, private, []store.Op{{Key: schema.SingleGroup}})
	} else if err := cluster.Found(sealed, self, private); err != nil {
		return err
	}
	return cluster.Found(authz, self, public)
}

// firstState returns what a new cluster starts with, for each group.
func firstState(empty store.Reader, keyring *secrets.Keyring, domain spiffeid.TrustDomain, builtinCA bool) (public, private []store.Op, _ error) {
	builtins, err := planBuiltins(empty)
	if err != nil {
		return nil, nil, err
	}
	public = slices.Collect(builtins)
	var keys map[string][]byte
	if builtinCA {
		var roots store.Op
		if roots, keys, err = ca.Founding(domain); err != nil {
			return nil, nil, err
		}
		public = append(public, roots)
	}
	private, err = secrets.Founding(keyring, keys)
	return public, private, err
}

// ensureSVID has a voter on the built-in CA sign its own SVID, from its own
// state, if it has none that will do. So it can start after any time away.
func (v *voter) ensureSVID(ctx context.Context, identity *svid.Identity) (*svid.Identity, error) {
	status := v.ca.Authz.Node.Status()
	self, member := status.Membership.Find(status.ID)
	if identity != nil {
		leaf := identity.Current().Leaf()
		unnamed := slices.ContainsFunc(v.hosts(), func(host string) bool { return leaf.VerifyHostname(host) != nil })
		if _, builtin := v.ca.Authz.Node.Store().Peek(schema.Bundle); builtin && v.vault.HasKey() && (unnamed || identity.Current().CheckDates(time.Now()) != nil) {
			// No group is running yet, so this must not wait for one.
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			if err := v.renew(ctx, identity); err != nil {
				v.Log.Warn("this node keeps the SVID it has", "reason", err)
			}
		}
		return identity, nil
	}
	id, err := spiffeid.FromString(self.SpiffeID)
	key, keyPEM, keyErr := ca.NewKey()
	if !member || cmp.Or(err, keyErr) != nil {
		return nil, errors.New("this node has no SVID: give --svid or --workload-api")
	}
	issued, err := v.ca.Sign(ctx, ca.Request{ID: id, Key: key.Public(), Hosts: v.hosts()})
	if err == nil {
		err = svid.Files{Cert: []byte(issued.Certificate), Key: keyPEM, Bundle: []byte(issued.Bundle)}.Write(v.Data.SVID())
	}
	if err != nil {
		return nil, fmt.Errorf("sign this node's SVID: %w", err)
	}
	return svid.Load(v.Data.SVID())
}

func (v *voter) hosts() []string {
	host, _, _ := net.SplitHostPort(v.address) // it has been checked
	return append(slices.Clone(v.options.Hosts), host)
}

func (v *voter) renew(ctx context.Context, identity *svid.Identity) error {
	current := identity.Current()
	request := ca.Like(identity.ID(), current.Leaf())
	request.Hosts = append(request.Hosts, v.hosts()...)
	issued, err := v.ca.Sign(ctx, request)
	if err != nil {
		return err
	}
	return identity.Replace(svid.Files{Cert: []byte(issued.Certificate), Key: current.Key, Bundle: []byte(issued.Bundle)})
}
