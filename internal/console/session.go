package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/control/jwks"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// session is what a browser's cookie stands for. No token ever reaches the browser.
type session struct {
	tenant.Sitting
	CSRF string `json:"csrf"`
	// Operator means that it began with a link that gives the operator's pages.
	Operator bool `json:"operator,omitzero"`
	// Until is when it ends, unless the provider then takes its RefreshToken.
	Until        time.Time `json:"until"`
	RefreshToken string    `json:"refresh_token,omitzero"`
}

var sessions = tickets[session]{"console/sessions/", 7 * 24 * time.Hour}

const (
	// workingDay is how long a session lasts with no provider to ask again.
	workingDay = 12 * time.Hour
	// With a refresh token, the provider is asked as each token ends, and at least this often.
	maxRenewal = time.Hour
	// maxNext leaves room in a cookie for the rest of an attempt.
	maxNext = 1000
)

var errSignedOut = problem.New(problem.Unauthenticated, "you have not signed in")

// begin starts a session, in place of any that the browser has.
func (v *visit) begin(s session, next string) error {
	s.CSRF = rand.Text()
	secret, err := sessions.issue(v.ctx, v.Tenants.Vault, s)
	if err != nil {
		return err
	}
	if _, err := sessions.swap(v.ctx, v.Tenants.Vault, v.cookie(sessionCookie), nil); err != nil {
		return err
	}
	if err := audit.Record(v.Tenants.Audit, "console.signed_in", "", signedInEvent{s.Subject, s.Operator}); err != nil {
		return err
	}
	v.setCookie(sessionCookie, secret, sessions.life)
	return v.redirect(v.base + within(next))
}

// end deletes the browser's session, if it has one, so that a copy of the cookie is of no use either.
func (v *visit) end() error {
	secret := v.cookie(sessionCookie)
	_, err := sessions.swap(v.ctx, v.Tenants.Vault, secret, nil)
	if err == nil && secret != "" {
		v.setCookie(sessionCookie, "", -time.Second)
	}
	return err
}

type signedInEvent struct {
	User     string `json:"user"`
	Operator bool   `json:"operator,omitzero"`
}

// within returns next if that is the address of a page below the console's root, and else the root.
func within(next string) string {
	if u, err := url.ParseRequestURI(next); err == nil && len(next) <= maxNext && next[0] == '/' && path.Clean(u.Path) == u.Path && !strings.Contains(u.Path, `\`) {
		return u.RequestURI()
	}
	return "/"
}

// resume returns the visitor's session.
func (v *visit) resume() (*session, error) {
	secret := v.cookie(sessionCookie)
	s, err := sessions.read(v.ctx, v.Tenants.Vault, secret)
	if s != nil && time.Now().After(s.Until) {
		// A provider may take a refresh token only once.
		_, err, _ = v.renewals.Do(secret, func() (any, error) { return nil, v.renew(context.WithoutCancel(v.ctx), secret) })
		if err == nil {
			s, err = sessions.read(v.ctx, v.Tenants.Vault, secret)
		}
	}
	if err != nil || s == nil {
		return nil, cmp.Or(err, error(errSignedOut))
	}
	return s, nil
}

// renew asks the provider whether a session that has run out may go on.
func (v *visit) renew(ctx context.Context, secret string) error {
	s, err := sessions.read(ctx, v.Tenants.Vault, secret)
	if err != nil || s == nil || time.Now().Before(s.Until) {
		return err
	}
	if s.RefreshToken == "" || v.Tenants.Provider == nil {
		return errSignedOut
	}
	// A new token would step past a revocation of the person, or of the token before.
	if _, err := v.Tenants.Resume(ctx, s.Sitting, "", route.Address(v.R)); err != nil {
		return err
	}
	client, err := v.client(ctx)
	if err != nil {
		return err
	}
	token, err := client.TokenSource(oidc.ClientContext(ctx, jwks.Client), &oauth2.Token{RefreshToken: s.RefreshToken}).Token()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && isFinal(refusal.Response.StatusCode) {
		// Another voter may have just used the token, and renewed the session.
		if since, err := sessions.read(ctx, v.Tenants.Vault, secret); err != nil || since != nil && since.RefreshToken != s.RefreshToken {
			return err
		}
		return errSignedOut
	} else if err != nil {
		return errProviderDown
	}
	next, err := v.sessionOf(ctx, token)
	if next.CSRF, next.Email = s.CSRF, cmp.Or(next.Email, s.Email); err != nil || next.Subject != s.Subject {
		return cmp.Or(err, error(errSignedOut))
	}
	_, err = sessions.swap(ctx, v.Tenants.Vault, secret, &next)
	return err
}

// isFinal reports whether a provider's status means no, and not that it is busy or broken.
func isFinal(status int) bool {
	return status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}
