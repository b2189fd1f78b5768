package eval

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/eval/egress"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/problem"
)

// Binding is who may receive a secret.
type Binding struct {
	Hosts     []string `json:"hosts,omitzero" maxItems:"32" doc:"Where it may be sent, by a judge, an http harness or a runtime: api.example.com or with a port, over https; or http://host:port."`
	Harnesses []string `json:"harnesses,omitzero" maxItems:"100" doc:"The ids of the harnesses that may have it."`
}

// origin returns the scheme, host and port of a URL or a host, or "" if it is neither.
func origin(address string) string {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return egress.Origin(u)
}

var hostShape = regexp.MustCompile(`^(https?://)?[^/?#*@\s]{1,260}/?$`)

func (b Binding) check() (err error) {
	for _, host := range b.Hosts {
		if !hostShape.MatchString(host) || origin(host) == "" {
			return fmt.Errorf("hosts: %.100q is not a host, such as api.example.com: it has no path and no *", host)
		}
	}
	for _, id := range b.Harnesses {
		err = cmp.Or(err, spec.CheckID("harnesses:", id))
	}
	return err
}

func (b Binding) admits(use attempt.Use) bool {
	return use.Harness != "" && slices.Contains(b.Harnesses, use.Harness) ||
		use.URL != "" && slices.ContainsFunc(b.Hosts, func(host string) bool { return origin(host) == origin(use.URL) })
}

var allOfKind = content.Scoped(`SELECT body FROM corbel_specs WHERE tenant = $1 AND kind = $2`)

// clusterCredentials returns the secrets that any runtime names, the tenant's own or shared.
func clusterCredentials(ctx context.Context, t content.Tenant) (names []string, _ error) {
	for _, owner := range []content.Tenant{t, t.Beside(Shared)} {
		all, err := owner.Rows(ctx, allOfKind, func(r *spec.Runtime) []any { return []any{content.JSON(r)} }, Runtimes.Kind)
		if err != nil {
			return nil, err
		}
		for _, r := range all {
			names = append(names, r.CredentialSecret)
		}
	}
	return names, nil
}

// secretsFor returns the values that a plan needs, if their bindings let it have them.
func (s *Service) secretsFor(ctx context.Context, t content.Tenant, plan *attempt.Plan) (map[string]string, error) {
	uses := plan.Secrets()
	if uses == nil {
		return nil, nil
	}
	var names []string
	for _, use := range uses {
		names = append(names, use.Secret)
	}
	stored, err := s.tenants.SecretsOf(t.Key()).Read(ctx, names...)
	if err != nil {
		return nil, err
	}
	credentials, err := clusterCredentials(ctx, t)
	if err != nil {
		return nil, err
	}
	values := make(map[string]string)
	for _, use := range uses {
		if stored[use.Secret] == nil {
			return nil, problem.Newf(problem.BadRequest, "the workspace has no secret %q: an admin sets it at /secrets", use.Secret)
		}
		switch secret, err := unseal(stored[use.Secret]); {
		case err != nil:
			return nil, err
		case !use.Cluster && slices.Contains(credentials, use.Secret):
			return nil, problem.Newf(problem.NotPermitted, "the secret %q is a runtime's credential, which no harness or judge may have", use.Secret)
		case !secret.admits(use) && use.Harness != "":
			return nil, problem.Newf(problem.NotPermitted, "the secret %q is not bound to the harness %q: an admin can add that to its harnesses", use.Secret, use.Harness)
		case !secret.admits(use):
			return nil, problem.Newf(problem.NotPermitted, "the secret %q is not bound to %s: an admin can add that to its hosts", use.Secret, origin(use.URL))
		default:
			values[use.Secret] = secret.Value
		}
	}
	return values, nil
}
