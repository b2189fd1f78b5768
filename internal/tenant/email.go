package tenant

import (
	"context"
	"strings"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/iam"
)

var (
	saveEmail = content.Scoped(`INSERT INTO corbel_profiles AS p (tenant, subject, email, folded) VALUES ($1, $2, $3, $4)
		ON CONFLICT (tenant, subject) DO UPDATE SET email = excluded.email, folded = excluded.folded WHERE p.email <> excluded.email`)
	emailsOf = content.Scoped(`SELECT subject, email FROM corbel_profiles WHERE tenant = $1 AND subject IN (SELECT value FROM LIST($2))`)
)

// saveEmail shows a person's email to the members of some of their workspaces.
func (s *Service) saveEmail(ctx context.Context, by *Principal, in ...*iam.Domain) (done bool) {
	return by.Email == "" || len(in) == 0 || s.extra(ctx, "save an email", func(ctx context.Context) error {
		return s.Content.Tenant(in[0].Tenant()).Atomically(ctx, func(first content.Tenant) error {
			for _, workspace := range in {
				if _, err := first.Beside(workspace.Tenant()).Exec(ctx, saveEmail, by.Subject, by.Email, strings.ToLower(by.Email)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (s *Service) saveEmailEverywhere(ctx context.Context, by *Principal) (done bool) {
	var in []*iam.Domain
	for _, m := range s.roster.memberships(by.Subject) {
		in = append(in, m.Domain)
	}
	return s.saveEmail(ctx, by, in...)
}

// Emails returns the emails that the active workspace has for some subjects, as far as they can be read.
func (s *Service) Emails(ctx context.Context, by *Principal, subjects ...string) (emails map[string]string) {
	s.extra(ctx, "read emails", func(ctx context.Context) (err error) {
		emails, err = s.ContentOf(by).Pairs[string](ctx, emailsOf, content.List(subjects))
		return err
	})
	return emails
}
