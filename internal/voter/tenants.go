package voter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/console"
	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/control/records"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/pulse"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
	"github.com/corbel-iam/corbel/internal/tenant/signin"
)

// TenantOptions is the settings of the tenant layer.
type TenantOptions struct {
	OIDC    signin.Options  `embed:"" prefix:"oidc-"`
	Console console.Options `embed:"" prefix:"oidc-"`

	DatabaseURL   string   `name:"database-url" env:"CORBEL_DATABASE_URL,DATABASE_URL" help:"PostgreSQL for tenants' content; by default SQLite in the data folder." placeholder:"URL"`
	InternalToken string   `help:"Secret that opens the /internal routes. Give it in the environment." placeholder:"TOKEN"`
	CORSOrigins   []string `name:"cors-origins" help:"Sites whose pages may call the tenant API." placeholder:"ORIGIN"`
	MaxWorkspaces int      `help:"Most workspaces that one person can be in." default:"100"`
	NoEvaluation  bool     `help:"Offer only the access layer: no registries, secrets, runs or scorecards."`
	Dev           bool     `help:"Let a request from this machine with no credential be an admin of the workspace in X-Corbel-Tenant."`
}

// check reports what is wrong with the options, for a public listener at an address.
func (o *TenantOptions) check(public net.Addr) error {
	for _, origin := range o.CORSOrigins {
		if err := tenantapi.CheckOrigin(origin); err != nil {
			return fmt.Errorf("--cors-origins: %w", err)
		}
	}
	if host, _, _ := net.SplitHostPort(public.String()); o.Dev && !iam.IsLoopback(host) {
		return errors.New("--dev needs no credential, so --listen must be a loopback address")
	}
	if o.MaxWorkspaces < 1 || o.MaxWorkspaces > route.MaxPage {
		return fmt.Errorf("--max-workspaces must be from 1 to %d", route.MaxPage)
	}
	return nil
}

// openTenants puts the tenant layer together, and gives its chores to the leader.
func (v *voter) openTenants(writer *records.Writer) (*tenantapi.Server, error) {
	o := v.options.Tenants
	provider, providerErr := signin.New(o.OIDC, v.Guard.Verifier, v.Log)
	decisions, journalErr := v.OpenJournal("authorize", v.DecisionLogSize, v.DecisionLogAge)
	if err := cmp.Or(providerErr, journalErr); err != nil {
		return nil, err
	}
	stored, err := content.New(content.Config{URL: o.DatabaseURL, File: v.Data.Content(), Alone: v.alone, Log: v.Log})
	if err != nil {
		return nil, err
	}
	v.OnClose(stored.Close)
	tenants, err := tenant.New(tenant.Config{
		Guard: v.Guard, Records: writer, Vault: v.vault, Content: stored, Provider: provider, Decisions: decisions, Log: v.Log,
		InternalToken: o.InternalToken, MaxWorkspaces: o.MaxWorkspaces, EventAge: v.AuditLogAge,
	})
	if err != nil {
		return nil, err
	}
	if provider != nil {
		v.Go(func(ctx context.Context) error {
			provider.Follow(ctx, v.options.JWKSInterval)
			return nil
		})
	}
	if o.Dev {
		v.Log.Warn("--dev is on: any program on this machine is an admin of every workspace")
	}
	v.whileLeading("store audit events", time.Second, tenants.Drain)
	v.whileLeading("erase deleted workspaces", time.Second, tenants.Erase)
	v.sweep("sweep spent invites and keys", time.Minute, tenants.Sweep)
	v.repeat("save when keys were used", 10*time.Second, func() bool { return true }, tenants.SaveKeyUses)
	v.OnClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = tenants.SaveKeyUses(ctx) // at worst, a few seconds of them are lost
		return nil
	})
	if o.DatabaseURL != "" {
		// A voter that has content of its own must move it before another writes there.
		v.repeat("open the content store", time.Minute, func() bool { return true }, stored.Ready)
	}
	evaluation, err := v.openEvaluation(tenants)
	return &tenantapi.Server{
		Tenants: tenants, Eval: evaluation, URL: v.URL, Dev: o.Dev, Origins: o.CORSOrigins, Log: v.Log, Uploads: tenantapi.NewUploads(),
	}, err
}

func (v *voter) addConsole(tenants *tenantapi.Server) {
	pages := &console.Console{Server: tenants, Options: v.options.Tenants.Console, Data: v.Data, Pulses: new(pulse.Board)}
	pages.Register(v.Public, v.Internal)
	v.SharePulses(pages.Pulses)
	v.sweep("sweep old sessions", 10*time.Minute, pages.Sweep)
}

// openEvaluation returns nil if evaluation is switched off.
func (v *voter) openEvaluation(tenants *tenant.Service) (*eval.Service, error) {
	if v.options.Tenants.NoEvaluation {
		return nil, nil
	}
	options := v.options.Evaluation
	options.Runtimes.Private = append(options.Runtimes.Private, string(v.Data), v.SVID, v.TLSKey)
	evaluation, err := eval.New(tenants, options, v.Log)
	if err == nil {
		v.Go(evaluation.Run)
		v.OnClose(evaluation.Close)
	}
	if err == nil && options.RunAge > 0 {
		v.sweep("delete old runs", min(options.RunAge, time.Hour), evaluation.Expire)
	}
	return evaluation, err
}

// alone reports whether this node is the cluster's only voter.
func (v *voter) alone() bool {
	status := v.Node.Status()
	return status.Votes() && !slices.ContainsFunc(status.Membership.Members, func(m cluster.Member) bool { return m.Voter && m.ID != status.ID })
}
