package system

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/proc"
)

// Tenants is a one-voter Corbel that holds workspaces, some of whose members ask who they are.
type Tenants struct {
	*Corbel
	// ByToken asks with the identity provider's tokens, and ByKey with personal API keys.
	ByToken, ByKey *load.Workload
}

// StartTenants starts a server and its identity provider, and applies the tenancy. So many
// askers, spread evenly over it, then sign in and make a key.
func StartTenants(ctx context.Context, group *proc.Group, config CorbelConfig, tenancy checkapi.Tenancy, askers int) (*Tenants, error) {
	site := httptest.NewUnstartedServer(nil)
	context.AfterFunc(ctx, site.Close)
	url := "http://" + site.Listener.Addr().String()
	provider, err := checkapi.NewIssuer(url)
	if err != nil {
		return nil, err
	}
	site.Config.Handler = provider
	site.Start()
	config.Flags = []string{"--oidc-issuer", url, "--oidc-audience", checkapi.Audience}
	s, err := startWith(ctx, group, config, func(w io.Writer) (int, error) { return tenancy.Write(w, provider) })
	if err != nil {
		return nil, err
	}

	byToken, byKey, makeKey, scanners := make([][]byte, askers), make([][]byte, askers), make([][]byte, askers), make([]func([]byte) error, askers)
	for i := range askers {
		person := tenancy.Person(provider, i*tenancy.People()/askers)
		token, err := provider.Token(person.Sub)
		if err != nil {
			return nil, err
		}
		byToken[i], makeKey[i], scanners[i] = checkapi.MeRequest(token), checkapi.KeyRequest(token), person.MeScanner()
	}
	public := endpoint{addr: s.public}
	scan := func(i int, body []byte) error { return scanners[i](body) }
	keys := public.workload(s.process, makeKey, func(i int, body []byte) error {
		key, err := checkapi.APIKey(body)
		byKey[i] = checkapi.MeRequest(key)
		return err
	})
	t := &Tenants{s, public.workload(s.process, byToken, scan), public.workload(s.process, byKey, scan)}
	for _, pass := range []*load.Workload{t.ByToken, keys, t.ByKey} {
		if err := pass.SendAll(ctx, verifyConns); err != nil {
			return nil, err
		}
	}
	return t, s.awaitIdle(ctx)
}

// awaitIdle waits out the work that follows a load, such as filing its events in the audit
// trails. That would slow every server on the machine, and this one most.
func (s *Corbel) awaitIdle(ctx context.Context) error { return s.awaitLull(ctx, 2*time.Second) }

// awaitLull waits until the server has done next to nothing for an interval.
func (s *Corbel) awaitLull(ctx context.Context, interval time.Duration) error {
	const limit = 10 * time.Minute
	idle := interval / 25
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	before, err := s.process.CPU()
	for ticks := time.Tick(interval); err == nil; {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for the server to be idle: %w", ctx.Err())
		case <-ticks:
		}
		var used time.Duration
		if used, err = s.process.CPU(); used-before <= idle {
			break
		}
		before = used
	}
	return err
}
