package eval

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

const (
	maxSecrets = 200
	// secretFormat is the version of a sealedSecret.
	secretFormat = 1
)

// Secret describes a secret. Its value is never returned.
type Secret struct {
	Name string `json:"name"`
	Binding
	UpdatedAt iam.Instant `json:"updatedAt"`
	UpdatedBy string      `json:"updatedBy"`
}

// sealedSecret is what the secrets group holds. The binding is sealed with the value, so they never disagree.
type sealedSecret struct {
	Format int `json:"corbel_secret"`
	Secret
	Value string `json:"value"`
}

func unseal(plain []byte) (s sealedSecret, _ error) {
	if json.Unmarshal(plain, &s) != nil || s.Format != secretFormat { // the error could quote the value
		return s, errors.New("a tenant's secret has a format that this release does not read")
	}
	return s, nil
}

// SecretRef names a secret.
type SecretRef struct {
	Name string `json:"name" minLength:"1" maxLength:"100" doc:"The secret's name." arg:""`
}

// SecretChange sets a secret. What it leaves out stays as it is.
type SecretChange struct {
	SecretRef `embed:""`
	Value     string `json:"value,omitzero" minLength:"4" maxLength:"32768" doc:"Required for a new secret." kong:"-"`
	Binding   `embed:""`
}

// PutSecret makes or changes a secret of the active workspace.
func (s *Service) PutSecret(ctx context.Context, by *tenant.Principal, c SecretChange) (Secret, error) {
	if strings.Contains(c.Value, "\x00") {
		return Secret{}, problem.New(problem.BadRequest, "value holds a NUL, which no variable or header can")
	}
	if err := cmp.Or(invalid(cmp.Or(spec.CheckID("name", c.Name), c.check())), s.content.Ready(ctx)); err != nil {
		return Secret{}, err
	}
	var next sealedSecret
	err := s.tenants.SecretsOf(by.Workspace.Tenant()).Change(ctx, c.Name, func(old []byte, others int) (_ []byte, err error) {
		switch next = (sealedSecret{Format: secretFormat}); {
		case old != nil:
			next, err = unseal(old)
		case c.Value == "":
			err = problem.New(problem.BadRequest, "a new secret needs a value")
		case others >= maxSecrets:
			err = problem.Newf(problem.LimitReached, "the workspace has %d secrets, which is the limit", maxSecrets)
		}
		if c.Hosts != nil {
			next.Hosts = c.Hosts
		}
		if c.Harnesses != nil {
			next.Harnesses = c.Harnesses
		}
		next.Name, next.Value, next.UpdatedAt, next.UpdatedBy = c.Name, cmp.Or(c.Value, next.Value), iam.Now(), by.Subject
		return []byte(encode(next)), err
	})
	if err != nil {
		return Secret{}, err
	}
	detail := map[string]string{"hosts": strings.Join(next.Hosts, " "), "harnesses": strings.Join(next.Harnesses, " "), "newValue": strconv.FormatBool(c.Value != "")}
	return next.Secret, s.tenants.ContentOf(by).Append(context.WithoutCancel(ctx), by.Event("secret.set", c.Name, detail))
}

// DeleteSecret deletes a secret. The cases that start afterwards and need it are errors.
func (s *Service) DeleteSecret(ctx context.Context, by *tenant.Principal, r SecretRef) (route.None, error) {
	if err := s.content.Ready(ctx); err != nil {
		return route.None{}, err
	}
	err := s.tenants.SecretsOf(by.Workspace.Tenant()).Change(ctx, r.Name, func(old []byte, _ int) ([]byte, error) {
		if old == nil {
			return nil, problem.Newf(problem.NotFound, "the workspace has no secret %q", r.Name)
		}
		return nil, nil
	})
	if err != nil {
		return route.None{}, err
	}
	return route.None{}, s.tenants.ContentOf(by).Append(context.WithoutCancel(ctx), by.Event("secret.deleted", r.Name, nil))
}

// SecretQuery asks for a page of secrets.
type SecretQuery struct {
	Search       string `json:"search,omitzero" maxLength:"100" doc:"Only those whose name holds this text." placeholder:"TEXT"`
	route.Paging `embed:""`
}

// Secrets lists the active workspace's secrets, in order of name.
func (s *Service) Secrets(ctx context.Context, by *tenant.Principal, q SecretQuery) (list route.Listing[Secret], _ error) {
	page, err := q.Page()
	if err != nil {
		return list, err
	}
	all, err := s.tenants.SecretsOf(by.Workspace.Tenant()).Read(ctx)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if name > page.After && route.Finds(q.Search, name) && err == nil {
			var secret sealedSecret
			secret, err = unseal(all[name])
			list.Items = append(list.Items, secret.Secret)
		}
	}
	return route.Cut(list.Items, page.Limit, func(s Secret) string { return s.Name }), err
}
