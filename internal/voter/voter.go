// Package voter puts the control plane together.
package voter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/mesh"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/ca"
	"github.com/corbel-iam/corbel/internal/control/cloud"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/control/jwks"
	"github.com/corbel-iam/corbel/internal/control/members"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/control/records"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/control/signing"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/serve"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Options is a voter's settings.
type Options struct {
	serve.Options `embed:""`

	Advertise   string        `help:"Address at which other nodes reach the internal listener; by default its own." placeholder:"ADDR"`
	ForgetAfter time.Duration `help:"Remove a replica that has been away this long. It can join again." default:"24h"`
	SingleGroup bool          `help:"At the first start: keep sealed secrets in the log that replicas follow."`
	TrustDomain string        `help:"At the first start: the built-in CA's trust domain." default:"corbel.local" placeholder:"NAME"`
	Hosts       []string      `help:"Further names and addresses for this node's certificate, for clients that check them." placeholder:"HOST"`

	TokenAudience string        `help:"The aud of Corbel's tokens; by default it stays as it is, corbel in a new cluster." placeholder:"NAME"`
	JWKSInterval  time.Duration `name:"jwks-interval" help:"How often the keys at an issuer's jwks_uri are fetched." default:"1m"`

	Keystone cloud.Options `embed:"" group:"Other stores"`

	Tenants    TenantOptions `embed:"" group:"Tenants"`
	Evaluation eval.Options  `embed:"" group:"Evaluation"`
}

// Validate is called by the flag parser.
func (o *Options) Validate() error {
	if err := signing.CheckAudience(o.TokenAudience); err != nil {
		return fmt.Errorf("--token-audience %w", err)
	}
	if o.JWKSInterval <= 0 || o.ForgetAfter <= 0 {
		return errors.New("--jwks-interval and --forget-after must be more than 0s")
	}
	return o.Options.Validate()
}

// leaveWait is how long a removed voter stays, for the secrets group to drop it with its help.
const leaveWait = 5 * time.Second

type voter struct {
	*serve.Server
	options Options
	address string
	vault   *secrets.Vault
	ca      *ca.Keeper
	members *members.Cluster
	keys    *signing.Keeper
	// established means that this node has led, and brought the state up to its release.
	established atomic.Bool
}

// Run runs a voter until ctx ends. It calls started once the ports are bound.
func Run(ctx context.Context, options Options, log *slog.Logger, started func(*serve.Server)) (err error) {
	s, err := serve.Open(ctx, datadir.Voter, options.Options, log)
	if err != nil {
		return err
	}
	defer func() { err = withAdvice(errors.Join(err, s.Close()), options.Data) }()
	if err := options.Tenants.check(s.PublicAddr); err != nil {
		return err
	}
	v := &voter{Server: s, options: options}
	if v.address, err = advertised(options.Advertise, s.InternalAddr); err != nil {
		return err
	}
	identity, err := v.openState(ctx)
	if err != nil {
		return err
	}
	if err := s.Follow(v.vault.Authz.Node, identity, v.address, func(ctx context.Context) error { return v.renew(ctx, identity) }); err != nil {
		return err
	}
	v.connect()
	if err := v.addServices(); err != nil {
		return err
	}
	started(s)
	return s.Run(ctx)
}

// withAdvice says what to do about a damaged store. A voter never empties one by
// itself: it may hold the last copy of a write.
func withAdvice(err error, dir datadir.Dir) error {
	damage, damaged := errors.AsType[*store.DamageError](err)
	if !damaged {
		return err
	}
	return fmt.Errorf(`%w
Move %s aside, to OLD. Then:
- if most voters are sound, start this one again with: --svid OLD/svid --join ANOTHER_VOTER
- if only one is, stop it, run corbel cluster recover there, and join this one to it in the same way
- if none is, run: corbel restore --data %[2]s --tier-key OLD/tier.key BACKUP`, damage, dir)
}

func advertised(flag string, bound net.Addr) (string, error) {
	if flag == "" {
		return serve.Reachable(bound)
	}
	if host, _, err := net.SplitHostPort(flag); err != nil || host == "" {
		return "", fmt.Errorf("--advertise: %q is not of the form HOST:PORT", flag)
	}
	return flag, nil
}

// addServices puts the control plane's services behind their routes, and their chores in the leader's hands.
func (v *voter) addServices() error {
	issued, err := v.OpenJournal("tokens", v.AuditLogSize, v.AuditLogAge)
	if err != nil {
		return err
	}
	writer := &records.Writer{Writer: v.vault.Authz, Source: v.Guard.Source, Audit: v.Guard.Audit}
	fetcher := jwks.NewFollower(v.vault.Authz, v.Metrics)
	keystone, err := v.openKeystone()
	if err != nil {
		return err
	}
	tokens := &token.Service{Cloud: keystone, Guard: v.Guard, Records: writer, Keys: v.keys, Fetcher: fetcher, Issued: issued}
	tenants, err := v.openTenants(writer)
	if err != nil {
		return err
	}
	api.Register(v.Internal, &operator.Service{
		Cloud: keystone,
		Guard: v.Guard, Writer: writer, Keys: v.keys, Fetcher: fetcher, Vault: v.vault, CA: v.ca, Members: v.members, Content: tenants.Tenants.Content, Classes: v.options.CallerClasses,
	})
	public := tenants.WithCORS(v.Public)
	api.RegisterTokens(public, v.Paced, tokens, tenants.Tenants)
	tenants.Register(public, v.Internal)
	v.addConsole(tenants)

	v.sweep("look after the signing keys", time.Minute, v.keys.Upkeep)
	v.sweep("sweep expired revocations", time.Second, tokens.Sweep)
	v.whileLeading("fetch issuers' keys", v.options.JWKSInterval, func(ctx context.Context) error {
		_, err := fetcher.Refresh(ctx, false)
		return err
	})
	return nil
}

// connect joins both groups to the other voters.
func (v *voter) connect() {
	group := v.vault.Group.Node
	sealed := mesh.New(mesh.Config{
		Group: mesh.Secrets, Node: group, Client: v.Client, Address: v.address, Log: v.Log,
		Join: func() []string {
			if v.Node.Status().ID == 0 || v.vault.Writer() != v.vault.Group {
				return nil
			}
			return v.Mesh.Addresses()
		},
		// A removed voter's vote may be needed to remove it from this group too.
		Barred: func() []string {
			return slices.DeleteFunc(slices.Clone(v.Mesh.Barred()), group.Status().Membership.Includes)
		},
	})
	sealed.Register(v.Internal)
	v.members = members.NewCluster(
		members.NewGroup(v.Mesh, v.Internal, v.options.ForgetAfter, v.Mesh.Barred),
		members.NewGroup(sealed, v.Internal, v.options.ForgetAfter, v.Mesh.Barred), v.vault.Keyring, v.Internal)
	v.vault.Share = v.members.ShareKeys
	v.Unready = v.unready
	v.BeforeStop = func(ctx context.Context) {
		// If no other voter takes over, the rest hold an election as after any loss.
		_, _ = v.members.Authz.Yield(ctx), v.members.Secrets.Yield(ctx)
	}
	v.Go(sealed.Run)
	v.Go(v.members.Run)
	v.Go(v.settleIn)
	v.Go(func(ctx context.Context) error {
		err := v.Mesh.Run(ctx)
		if problem.Is(err, problem.Barred) && group.Status().Votes() && v.members.Secrets.Yield(ctx) == nil {
			select {
			case <-ctx.Done():
			case <-time.After(leaveWait):
			}
		}
		return err
	})
}

func (v *voter) unready() error {
	if !v.Node.Status().Votes() || !v.vault.Writer().Node.Status().Votes() {
		return problem.New(problem.Unavailable, "this voter is still joining")
	}
	if !v.vault.HasKey() {
		return problem.New(problem.Unavailable, "this voter lacks the tier key: unless another voter can give it, put back your copy of tier.key, and restart")
	}
	if _, keys := v.Node.Store().Peek(schema.OwnIssuer); !keys || v.Node.Status().Leads() && !v.established.Load() {
		return source.ErrNoKeys
	}
	return nil
}

// openState opens both groups, founding them if this node has no cluster to
// join, and returns its SVID.
func (v *voter) openState(ctx context.Context) (*svid.Identity, error) {
	identity, err := v.OpenIdentity(ctx, svid.Voter)
	if err != nil {
		return nil, err
	}
	keyring, err := secrets.OpenKeyring(v.Data.TierKey())
	if err != nil {
		return nil, err
	}
	var stores [2]*store.Store
	for i, dir := range []string{v.Data.Store(), v.Data.Secrets()} {
		if stores[i], err = v.OpenStore(ctx, dir); err == nil {
			err = stores[i].Read(func(snap *store.Snapshot) error { return keyring.Verify(snap) })
		}
		if err != nil {
			return nil, err
		}
	}
	authz, sealed := stores[0], stores[1]
	if err := v.found(authz, sealed, keyring, identity); err != nil {
		return nil, err
	}
	var nodes [2]*cluster.Node
	for i, st := range stores {
		if nodes[i], err = v.OpenNode([]string{mesh.Authz, mesh.Secrets}[i], st, false); err != nil {
			return nil, err
		}
	}
	v.vault = &secrets.Vault{Keyring: keyring, Authz: commit.NewWriter(nodes[0]), Group: commit.NewWriter(nodes[1]), Share: func(context.Context) bool { return false }}
	v.keys = &signing.Keeper{Authz: v.vault.Authz, Vault: v.vault, Lead: 2 * v.MaxStaleness}
	v.ca = &ca.Keeper{Authz: v.vault.Authz, Vault: v.vault}
	if _, single := authz.Peek(schema.SingleGroup); v.options.SingleGroup && !single && nodes[0].Status().ID != 0 {
		return nil, errors.New("--single-group: this cluster was founded with two groups")
	}
	return v.ensureSVID(ctx, identity)
}
