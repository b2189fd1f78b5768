// Package console is the web console. Its pages are rendered here, and do all
// that they do through the tenant API's operations, in process.
//
// A page's address names its workspace, so a form acts on the one that it was
// drawn for, whatever another tab has done since.
package console

import (
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/pulse"
	"github.com/corbel-iam/corbel/internal/route"
)

// Options is how the console signs people in.
type Options struct {
	ClientID     string   `help:"The console's client at the provider; by default --oidc-audience." placeholder:"ID"`
	ClientSecret string   `help:"Its secret, unless it is a public client. Give it in the environment." placeholder:"SECRET"`
	Scopes       []string `help:"The scopes that the console asks for." default:"openid,email,profile" placeholder:"SCOPE"`
}

// Console is the web console of one voter.
type Console struct {
	*tenantapi.Server
	Options Options
	// Data is the voter's folder, whose admin socket answers the operator's pages.
	Data   datadir.Dir
	Pulses *pulse.Board

	// base starts every address in a page.
	base     string
	secure   bool
	pages    func() map[string]*template.Template
	origins  *http.CrossOriginProtection
	renewals singleflight.Group
	mux      route.Mux
}

const root = "/console"

// Register adds the console to the public listener, and the making of sign-in links to the internal one.
func (c *Console) Register(public, internal route.Mux) {
	site, _ := url.Parse(c.URL) // it has been checked
	c.base, c.secure, c.mux, c.pages = site.EscapedPath()+root, site.Scheme == "https", public, sync.OnceValue(c.parse)
	// A proxy may pass on another Host than the browser's.
	c.origins = http.NewCrossOriginProtection()
	_ = c.origins.AddTrustedOrigin(site.Scheme + "://" + site.Host) // it has been checked
	for _, path := range []string{"/{$}", root} {
		public.Handle("GET "+path, http.RedirectHandler(c.base+"/", http.StatusSeeOther))
	}
	public.HandleFunc("GET "+root+"/assets/{version}/{name}", serveAsset)
	internal.Route("POST "+LoginLinkPath, route.JSON(c.makeLink))
	c.addSignIn()
	c.addWorkspaces()
	c.addTeam()
	c.addKeys()
	c.addAudit()
	c.addOperator()
	if c.Eval != nil {
		c.addRegistries()
		c.addSecrets()
		c.addRuns()
		c.addScorecards()
	}
	c.route("GET /", anyone, func(*visit) error { return errNoPage })
}

var errNoPage = problem.New(problem.NotFound, "there is no such page, or it is in a workspace that you are not in")

// policy lets a page load only the console's own script and styles. A logo may be anywhere.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' https: http:; " +
	"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"

// audience is who may visit a route.
type audience bool

const (
	anyone   audience = false
	signedIn audience = true
)

// route adds a route below root. An error becomes a page that says what to do.
func (c *Console) route(pattern string, who audience, handle func(*visit) error) {
	method, path, _ := strings.Cut(pattern, " ")
	c.mux.Route(method+" "+root+path, func(call *route.Call) error {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cache-Control": "no-store", "Cross-Origin-Opener-Policy": "same-origin",
		} {
			call.W.Header().Set(name, value)
		}
		v := &visit{Console: c, Call: call, ctx: call.R.Context()}
		var err error
		if c.origins.Check(v.R) != nil {
			err = errForged
		} else if who == signedIn {
			err = v.admit()
		}
		if err == nil && method == http.MethodPost {
			var release func()
			release, err = v.readForm()
			defer release()
		}
		if err == nil {
			err = handle(v)
		}
		if err != nil && v.ctx.Err() == nil {
			return v.fail(err)
		}
		return err
	})
}

// screen is a page, and how to draw it.
type screen func(*visit) error

// page adds a page for people who have signed in. load reads what its template shows.
func (c *Console) page[Data any](path, name string, load func(*visit) (Data, error)) screen {
	draw := func(v *visit) error {
		data, err := load(v)
		if err != nil || v.redirected {
			return err
		}
		return v.render(name, data)
	}
	c.route("GET "+path, signedIn, draw)
	return draw
}

// action adds what a form on a page does. do redirects, or leaves something for that
// page to show. If it is refused, the page comes back with the cause and what was typed.
func (c *Console) action(path string, on screen, do func(*visit) error) {
	c.route("POST "+path, signedIn, func(v *visit) error {
		err := do(v)
		if v.redirected || problem.Is(err, problem.Unauthenticated) {
			return err
		}
		if err != nil {
			v.Problem = problem.From(err, c.Log)
		}
		return on(v)
	})
}

// call runs an operation of the tenant API for the visitor.
func (v *visit) call[In, Out any](o tenantapi.Op[In, Out], in In) (Out, error) {
	return o.Call(v.ctx, v.Services, v.By, in)
}
