package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// visit is one request.
type visit struct {
	*Console
	*route.Call
	ctx context.Context

	// By is nil until the visitor is known to have signed in.
	By      *tenant.Principal
	session *session

	// Problem is why the form that was sent was refused.
	Problem *problem.Problem
	// Secret is a key or a link that was just made, and is shown this once.
	Secret string
	// CheckedSpec and CheckedFile are the outcome of a dry run.
	CheckedSpec *eval.Validation
	CheckedFile *eval.Imported
	redirected  bool
}

// admit finds who the visitor is, in the workspace that the address names.
func (v *visit) admit() (err error) {
	if v.session, err = v.resume(); err != nil {
		return err
	}
	named := v.R.PathValue("workspace")
	by, err := v.Tenants.Resume(v.ctx, v.session.Sitting, cmp.Or(named, v.cookie(workspaceCookie)), route.Address(v.R))
	if err != nil {
		return err
	}
	// The API falls back on another workspace, but a page never does.
	if v.By = by; named != "" && named != by.WorkspaceID() {
		return errNoPage
	}
	if by.Stale = false; named != "" && named != v.cookie(workspaceCookie) && v.R.Header.Get("Sec-Fetch-Mode") == "navigate" {
		v.setCookie(workspaceCookie, named, 365*24*time.Hour)
	}
	return nil
}

// pageSize is how many rows a list shows.
const pageSize = 50

func (v *visit) paging() route.Paging {
	return route.Paging{Limit: pageSize, Cursor: v.Asked("cursor")}
}

// Can reports whether the visitor may call an operation of the tenant API, by its name.
func (v *visit) Can(name string) (bool, error) {
	i := slices.IndexFunc(tenantapi.Operations, func(o *tenantapi.Operation) bool { return o.Name == name })
	if i < 0 {
		return false, errors.New("a page asks about the unknown operation " + name)
	}
	return v.may(tenantapi.Operations[i]), nil
}

func (v *visit) may(o *tenantapi.Operation) bool { return v.Offers(o) && v.Tenants.May(v.By, o.Needs) }

// require refuses a page whose only use is an operation that the visitor may not call.
func (v *visit) require(o *tenantapi.Operation) error {
	return v.Tenants.Authorize(v.By, o.Needs, false)
}

// fail shows an error, or sends someone who has not signed in to do so.
func (v *visit) fail(err error) error {
	p := problem.From(err, v.Log)
	if p.Code == problem.Unauthenticated && v.session == nil || errors.Is(err, authority.ErrEnded) {
		next := ""
		if v.R.Method == http.MethodGet {
			next = "?next=" + url.QueryEscape(strings.TrimPrefix(v.R.URL.RequestURI(), root))
		}
		if err := v.end(); err != nil {
			return err
		}
		return v.redirect(v.Link("login") + next)
	}
	v.Problem = p
	return v.render("error", p)
}
