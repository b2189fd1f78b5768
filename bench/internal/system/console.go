package system

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/load"
)

const (
	// consoleRows is how many rows a list of the console has.
	consoleRows = 50
	// A chart is drawn from so many scorecards, and has so many bars.
	chartScorecards, chartBars = 100, 8
)

// Page is the requests for one page of the console.
type Page struct {
	Name string
	*load.Workload
}

// showcase is what the pages of one workspace are about.
type showcase struct {
	workspace, run, invite string
	// before and after are its last two scorecards.
	before, after string
	member        checkapi.Person
}

// PreparePages gives a workspace so many members and runs, and returns requests for each page, by one who is its admin and the operator.
func (e *Evaluation) PreparePages(ctx context.Context, provider *checkapi.Issuer, members, runs int) ([]Page, error) {
	tenancy := checkapi.Tenancy{Workspaces: 1, Members: members}
	s := showcase{workspace: tenancy.Person(provider, 0).Workspace, member: tenancy.Person(provider, members-1)}
	if err := e.apply(ctx, func(w io.Writer) (int, error) { return tenancy.Write(w, provider) }); err != nil {
		return nil, err
	}
	t, err := e.tenant(ctx, s.workspace, runSlots, repeatTask, 1)
	if err != nil {
		return nil, err
	}
	run, err := pass(ctx, t, t.QueueRun)
	if s.run = run.ID; err != nil {
		return nil, err
	}
	err = e.multiplyRun(ctx, runs, func(db *sql.DB) error { return addEmails(ctx, db, tenancy, provider) })
	if err == nil {
		err = s.fill(ctx, t)
	}
	if err == nil {
		err = e.awaitIdle(ctx)
	}
	if err != nil {
		return nil, err
	}
	cookie, err := e.signIn(ctx, s.workspace)
	var pages []Page
	for _, p := range s.pages() {
		request := checkapi.Get("/console"+p.path, cookie)
		pages = append(pages, Page{p.name, endpoint{addr: e.public}.workload(e.process, [][]byte{request}, p.check)})
	}
	return pages, err
}

// addEmails stores what each member's first sign-in would.
func addEmails(ctx context.Context, db *sql.DB, tenancy checkapi.Tenancy, provider *checkapi.Issuer) error {
	emails := make(map[string]string)
	for n := range tenancy.People() {
		p := tenancy.Person(provider, n)
		emails[p.ID] = p.Sub + "@people.example"
	}
	object, err := json.Marshal(emails)
	if err == nil {
		_, err = db.ExecContext(ctx, `INSERT INTO corbel_profiles (tenant, subject, email, folded)
			SELECT (SELECT tenant FROM corbel_runs LIMIT 1), key, value, lower(value) FROM json_each($1)`, string(object))
	}
	return err
}

// fill gives each list of the workspace a full page, and the chart all its bars.
func (s *showcase) fill(ctx context.Context, t checkapi.Tenant) (err error) {
	var reply []byte
	send := func(method, path string, body []byte) {
		if err == nil {
			reply, err = t.Send(ctx, method, path, body)
		}
	}
	harness := func(id string, major int) {
		send(http.MethodPost, "/harnesses", fmt.Appendf(nil, `{"id":%q,"version":"%d.0.0","kind":"builtin","builtin":"echo"}`, id, major))
	}
	harness("h", 2)
	for i := 0; i < chartScorecards && err == nil; i++ {
		if bar := i - (chartScorecards - chartBars); bar >= 0 {
			send(http.MethodPost, "/datasets", checkapi.Dataset(1, consoleRows))
			harness("h", 3+bar)
		}
		card, failed := pass(ctx, t, t.QueueScorecard)
		s.before, s.after, err = s.after, card.ID, errors.Join(err, failed)
	}
	for i := range consoleRows {
		harness(fmt.Sprint("other-", i), 1)
		send(http.MethodPut, fmt.Sprint("/secrets/secret-", i), []byte(`{"value":"unused","harnesses":["h"]}`))
		send(http.MethodPost, "/keys", []byte(`{"kind":"workspace"}`))
		send(http.MethodPost, "/invites", []byte(`{"role":"member"}`))
	}
	if err != nil {
		return err
	}
	var invite struct{ Token string }
	err = json.Unmarshal(reply, &invite)
	s.invite = invite.Token
	return err
}

// signIn returns the header line of the operator's session, as an admin of a workspace.
func (e *Evaluation) signIn(ctx context.Context, workspace string) (string, error) {
	body, err := e.operator.ask(ctx, checkapi.LoginLinkRequest())
	if err != nil {
		return "", err
	}
	link, err := checkapi.ParseLoginLink(body)
	if err == nil {
		err = e.apply(ctx, func(w io.Writer) (int, error) { return link.WriteAdmin(w, workspace) })
	}
	if err != nil {
		return "", err
	}
	return link.Follow(ctx)
}

// page is right if it has a text at least so many times.
type page struct {
	name, path, text string
	times            int
}

func (p page) check(_ int, body []byte) error {
	if found := bytes.Count(body, []byte(p.text)); found < p.times {
		return fmt.Errorf("the page has %q %d times, and not %d", p.text, found, p.times)
	}
	return nil
}

func (s *showcase) pages() []page {
	const row, folded = "<tr", "<details"
	w := "/w/" + s.workspace
	return []page{
		{"login", "/login", "Sign in to Corbel", 1},
		{"new-workspace", "/new", "Create a workspace", 1},
		{"join", "/join?token=" + s.invite, "Accept the invite", 1},
		{"overview", w, `aria-label="Version `, chartBars},
		{"settings", w + "/settings", "Danger zone", 1},
		{"members", w + "/members", row, consoleRows},
		{"members-search", w + "/members?q=" + s.member.Sub, s.member.ID, 1},
		{"invites", w + "/invites", row, consoleRows},
		{"keys", w + "/keys", row, consoleRows},
		{"secrets", w + "/secrets", row, consoleRows},
		{"audit", w + "/audit", row, consoleRows},
		{"audit-filtered", w + "/audit?action=workspace.created", "Workspace created", 2},
		{"registry", w + "/harnesses", row, consoleRows},
		{"harness", w + "/harnesses/h", "builtin", 1},
		{"dataset", w + "/datasets/d", row, consoleRows},
		{"register", w + "/harnesses/-/new", "Register a harness", 1},
		{"upload", w + "/datasets/-/upload", "Upload a dataset", 1},
		{"runs", w + "/runs", row, consoleRows},
		{"runs-filtered", w + "/runs?harness=h&status=failed", row, consoleRows},
		{"run", w + "/runs/" + s.run, "hello", 3},
		{"new-run", w + "/runs/new", "<option", consoleRows},
		{"scorecards", w + "/scorecards", row, consoleRows},
		{"scorecard", w + "/scorecards/" + s.after, folded, consoleRows},
		{"new-scorecard", w + "/scorecards/new", "<option", consoleRows},
		{"compare", w + "/scorecards/compare?id=" + s.before + "&id=" + s.after, folded, consoleRows},
		{"nodes", "/operator/nodes", "as the leader sees them", 1},
		{"decisions", "/operator/traffic", "<h1>Decisions", 1},
		{"explorer", "/operator/explorer?what=corbel:runs:read&where=domain:" + s.workspace + "&who=" + s.member.ID, "Allowed", 1},
	}
}
