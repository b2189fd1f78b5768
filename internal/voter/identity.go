package voter

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/control/ca"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/svid"
)

const renewEvery = 24 * time.Hour

// identity is the SVID that a voter signs for itself with the built-in CA.
type identity struct {
	*svid.Identity
	authority *ca.Authority
	dir       string
	hosts     []string
}

func openIdentity(options Options, internal net.Addr) (*identity, error) {
	authority, err := openAuthority(options.Data, options.TrustDomain)
	if err != nil {
		return nil, err
	}
	i := &identity{authority: authority, dir: options.Data.SVID(), hosts: options.Hosts}
	if tcp, ok := internal.(*net.TCPAddr); ok && !tcp.IP.IsUnspecified() {
		i.hosts = append(i.hosts, tcp.IP.String())
	}
	if i.Identity, err = svid.Load(i.dir); err == nil {
		return i, i.renew()
	}
	id, err := spiffeid.FromPathf(authority.TrustDomain(), "%s%x", svid.Voter.Path(), cluster.RandomID()>>31)
	if err != nil {
		return nil, err
	}
	key, keyPEM, err := ca.NewKey()
	if err != nil {
		return nil, err
	}
	_, cert, err := authority.Sign(ca.Request{ID: id, Key: key.Public(), TTL: ca.DefaultTTL, Hosts: i.hosts}, time.Now())
	if err != nil {
		return nil, err
	}
	if err := (svid.Files{Cert: cert, Key: keyPEM, Bundle: authority.Bundle()}).Write(i.dir); err != nil {
		return nil, err
	}
	return i, i.Reload()
}

func openAuthority(dir datadir.Dir, trustDomain string) (*ca.Authority, error) {
	data, err := os.ReadFile(dir.CA())
	if errors.Is(err, fs.ErrNotExist) {
		var domain spiffeid.TrustDomain
		if domain, err = spiffeid.TrustDomainFromString(trustDomain); err != nil {
			return nil, fmt.Errorf("--trust-domain: %w", err)
		}
		if data, err = ca.Generate(domain, time.Now()); err == nil {
			err = renameio.WriteFile(dir.CA(), data, 0o600)
		}
	}
	if err != nil {
		return nil, err
	}
	return ca.Parse(data)
}

// renew keeps the key, so that the folder changes in one atomic step.
func (i *identity) renew() error {
	current, _ := i.GetX509SVID() // never fails
	_, cert, err := i.authority.Sign(ca.Request{ID: current.ID, Key: current.PrivateKey.Public(), TTL: ca.DefaultTTL, Hosts: i.hosts}, time.Now())
	if err != nil {
		return err
	}
	if err := (svid.Files{Cert: cert, Bundle: i.authority.Bundle()}).Write(i.dir); err != nil {
		return err
	}
	return i.Reload()
}

func (i *identity) keepCurrent(ctx context.Context, log *slog.Logger) error {
	for ticks := time.Tick(renewEvery); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
			if err := i.renew(); err != nil {
				log.Error("this node's SVID cannot be renewed", "error", err)
			}
		}
	}
}
