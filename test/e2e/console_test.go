package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// site is a voter whose console people sign in to through a real provider.
type site struct {
	*server
	idp  *oidcProvider
	home string
}

func serveConsole(t *testing.T, emails map[string]string, flags ...string) site {
	t.Helper()
	people := make(map[string]jsontext.Value)
	for login, email := range emails {
		people[login] = testkit.JSON(map[string]string{"email": email})
	}
	idp := newOIDCProvider(t, people)
	s := serve(t, slices.Concat(idp.flags(), []string{"--oidc-client-id", oidcClientID, "--internal-token", internalToken}, flags)...)
	home := "http://" + s.public + "/console"
	idp.start(home + "/callback")
	return site{s, idp, home}
}

// register checks a spec in the form, and then registers it.
func (b *browser) register(text string) {
	b.t.Helper()
	b.fill("spec", text)
	b.press("Check")
	b.sees("is ready")
	b.follow("Register")
}

func (b *browser) secret() string {
	return evaluate[string](b, `document.getElementById("secret").value`)
}

// TestATeamInTheBrowser types markup into every field on its way.
func TestATeamInTheBrowser(t *testing.T) {
	t.Parallel()
	s := serveConsole(t, map[string]string{"ana": "ana" + markup, "ben": "ben" + markup})
	ana, ben := newBrowser(t), newBrowser(t)
	name := "Acme " + markup

	ana.signIn("http://"+s.public+"/", "ana")
	ana.sees("Welcome to Corbel", "ana"+markup)
	same(t, "the cookies that a script sees", evaluate[string](ana, `document.cookie`), "")
	ana.fill("name", name, "id", markup[:60])
	same(t, "a bad id", ana.try("Create workspace"), http.StatusBadRequest)
	ana.sees("cannot be a workspace's id")
	ana.fill("id", "acme")
	ana.follow("Create workspace")
	ana.sees("Your workspace is ready", name)

	ana.follow("Invites")
	ana.choose("[name=role]", "viewer")
	ana.follow("Create link")
	link := ana.secret()
	ana.follow("Invites")
	lacks(t, "the list of invites", evaluate[string](ana, `document.body.innerHTML`), link[len(link)-20:])
	ben.signIn(link, "ben")
	ben.sees("Join "+name, "viewer")
	ben.follow("Accept the invite")
	for _, hidden := range []string{"Invites", "Secrets", "Audit trail", "Nodes", "New scorecard"} {
		same(t, "a viewer is offered "+hidden, ben.offers(hidden), false)
	}
	same(t, "a viewer at an admin's page", ben.open(s.home+"/w/acme/secrets"), http.StatusForbidden)
	same(t, "a viewer at the operator's page", ben.open(s.home+"/operator/explorer"), http.StatusForbidden)

	ana.follow("Members")
	ana.fill("q", "ben"+markup)
	ana.load("search", chromedp.KeyEvent("\r"))
	ana.choose("[name=role]", "member")
	ana.follow("Save")
	ana.sees("Saved", "ben"+markup)
	ben.open(s.home)
	same(t, "a member is offered a scorecard", ben.offers("New scorecard"), true)

	ben.follow("API keys")
	ben.fill("label", markup)
	ben.follow("Create key")
	first := s.holderOf(ben.secret())
	first.is("acme viewer")
	ben.confirm("Rotate")
	s.holderOf(ben.secret()).is("acme viewer")
	ben.sees(markup)
	ben.confirm("Revoke")
	first.ended()

	ana.follow("Secrets")
	ana.fill("name", markup, "value", "hush-"+markup, "hosts", markup)
	same(t, "a bad name", ana.try("Save secret"), http.StatusBadRequest)
	lacks(t, "a form that came back", evaluate[string](ana, `document.body.innerHTML`), "hush-")
	ana.fill("name", "model", "value", "hush-"+markup, "hosts", "api.example.com")
	ana.follow("Save secret")
	ana.sees("api.example.com")

	for version, builtin := range []string{"echo", "uppercase"} {
		ana.follow("Harnesses")
		ana.follow("Register")
		ana.register(fmt.Sprintf(`{"id":"agent","version":"%d.0.0","kind":"builtin","builtin":%q,"description":%s}`, version+1, builtin, testkit.JSON(markup)))
		ana.sees("Registered", markup)
	}
	ben.follow("Datasets")
	ben.follow("Upload a file")
	quoted := `"` + strings.ReplaceAll(markup, `"`, `""`) + `"`
	ben.attach("file", "words.csv", fmt.Appendf(nil, "id,task,expected,%s\r\n%[1]s,%[1]s,%[1]s,\r\nb,two,TWO,\r\nc,three,THREE,\r\n", quoted))
	ben.press("Check")
	ben.sees("has 3 cases", "Left out: "+markup)
	ben.follow("Register")
	ben.sees(markup)

	for _, run := range [][2]string{{"agent@1.0.0", "33.3%"}, {"agent@2.0.0", "66.6%"}} {
		ben.follow("Scorecards")
		ben.follow("New scorecard")
		ben.choose("[name=harness]", run[0])
		ben.follow("Start")
		ben.sees("Succeeded", run[1], markup)
	}
	ben.sees("Pass rate by version")
	ben.follow("Scorecards")
	ben.press("Compare agent 1.0.0 on words")
	ben.press("Compare agent 2.0.0 on words")
	ben.follow("Compare")
	ben.sees("1 regressed", "2 improved", "+33.3", markup)
	ben.follow("Runs")
	ben.follow("New run")
	ben.choose("[name=harness]", "agent@1.0.0")
	ben.fill("task", markup, "expected", markup)
	ben.follow("Start")
	ben.sees("Passed", markup)

	ana.follow("Audit trail")
	ana.sees("Role changed", "Key rotated", "ben"+markup)

	ana.follow("Settings")
	ana.fill("logo", "https://logo.invalid/"+markup)
	ana.follow("Save changes")
	_, image, _ := strings.Cut(onePixel, ",")
	ana.attach("image", "logo.gif", testkit.Must(base64.StdEncoding.DecodeString(image)))
	ana.follow("Save changes")
	contains(t, evaluate[string](ana, `document.querySelector(".logo img").src`), "/w/acme/logo?")

	// A form acts on the workspace that it was drawn for, whatever another tab has done since.
	other := ana.newTab()
	other.open(s.home + "/new")
	other.fill("name", "Other")
	other.follow("Create workspace")
	ana.do("go back to the first tab", chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, page.BringToFront, struct{}{})
		return err
	}))
	same(t, "deleting is off", evaluate[bool](ana, control("Delete workspace")+".disabled"), true)
	ana.fill("confirm", name)
	ana.follow("Delete workspace")
	ana.sees("Deleted", "Other")
	same(t, "the deleted workspace", ben.open(s.home+"/w/acme"), http.StatusNotFound)
	ben.open(s.home)
	ben.sees("You are in no workspace yet")

	ana.follow("Sign out")
	ana.open(s.home + "/w/other")
	ana.sees("Sign in to Corbel")
}
