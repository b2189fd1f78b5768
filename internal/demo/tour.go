package demo

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/go-json-experiment/json"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/serve"
	"github.com/corbel-iam/corbel/internal/svid"
)

const serviceID = "spiffe://corbel.local/service/nova"

// tour is a service asking a server. Its first error sticks, and skips the rest.
type tour struct {
	out     io.Writer
	admin   *admin.Client
	service *http.Client
	url     string
	issuer  *issuer
	tokens  map[string]string
	version iam.Version
	err     error
}

func giveTour(ctx context.Context, server *serve.Server, dir string, out io.Writer) (err error) {
	t := &tour{out: out, url: "https://" + server.InternalAddr.String() + check.CheckPath, tokens: make(map[string]string)}
	if t.admin, err = admin.Open(server.Data); err != nil {
		return err
	}
	defer t.admin.Close()
	if t.issuer, err = newIssuer(); err != nil {
		return err
	}
	svidDir := filepath.Join(dir, "nova")
	if _, err := t.admin.IssueSVID(ctx, operator.SVIDRequest{SpiffeID: serviceID}, svidDir); err != nil {
		return err
	}
	identity, err := svid.Load(svidDir)
	if err != nil {
		return err
	}
	t.service = &http.Client{Transport: &http.Transport{TLSClientConfig: identity.ClientTLS()}}
	defer t.service.CloseIdleConnections()

	t.apply(ctx, examples.Cloud)
	t.write(ctx, iam.Change{Record: t.issuer.record})
	t.say("Corbel is running with the cloud in examples/cloud.yaml. The service nova asks, over mTLS:\n")
	t.ask(ctx, "rhea", "project:web", "compute:servers:list")
	t.ask(ctx, "rhea", "project:web", "compute:servers:delete")
	t.ask(ctx, "milo", "project:web-staging", "compute:servers:delete")
	t.ask(ctx, "milo", "project:lab", "compute:servers:list")
	t.ask(ctx, "mara", "project:billing", "compute:quotas:update")
	t.ask(ctx, "mara", "system", "compute:hypervisors:list")
	t.ask(ctx, "ada", "system", "compute:hypervisors:list")
	t.ask(ctx, "nova", "project:lab", "network:ports:bind")

	t.say("\nMilo leaves the group that held the grant. The very next check sees it:\n")
	t.write(ctx, iam.Change{Record: &iam.Membership{GroupID: "web-team", UserID: "milo"}, Delete: true})
	t.ask(ctx, "milo", "project:web-staging", "compute:servers:delete")

	t.say("\nMara's laptop is stolen, so her tokens are revoked:\n")
	t.write(ctx, iam.Change{Record: &iam.Revocation{UserID: "mara", IssuedBefore: iam.InstantOf(time.Now())}})
	t.ask(ctx, "mara", "project:billing", "compute:quotas:update")

	request := filepath.Join(dir, "check.json")
	if body := t.question("rhea", "project:web", "compute:servers:list", "compute:servers:delete"); t.err == nil {
		t.err = os.WriteFile(request, body, 0o600)
	}
	t.say("\nAsk as nova yourself, with Rhea's token:\n\n  " + shellescape.QuoteCommand([]string{
		"curl", "-sS", "--cacert", filepath.Join(svidDir, svid.BundleFile), "--cert", filepath.Join(svidDir, svid.CertFile),
		"--key", filepath.Join(svidDir, svid.KeyFile), "-d", "@" + request, t.url,
	}))
	t.say("\nOr as the operator:\n\n  " + program() + " " + shellescape.QuoteCommand([]string{
		"check", "--data", string(server.Data), "ada", "project:web", "compute:servers:delete",
	}))
	t.say("\nEvery decision is in " + filepath.Join(server.Data.Logs(), "decisions.jsonl"))
	return t.err
}

// program is how to start this program again.
func program() string {
	if strings.Contains(os.Args[0], "go-build") {
		return "go run ./cmd/corbel"
	}
	return shellescape.Quote(os.Args[0])
}

func (t *tour) say(text string) {
	if t.err == nil {
		_, t.err = fmt.Fprintln(t.out, text)
	}
}

func (t *tour) apply(ctx context.Context, records []byte) {
	if t.err == nil {
		var result operator.Result
		result, t.err = t.admin.Apply(ctx, false, admin.File{Text: bytes.NewReader(records)})
		t.version = result.Version
	}
}

func (t *tour) write(ctx context.Context, change iam.Change) {
	if t.err == nil {
		var record []byte
		record, t.err = change.MarshalJSON()
		t.apply(ctx, record)
	}
}

// question returns the body of a check, with the one token that user holds.
func (t *tour) question(user, where string, operations ...string) (body []byte) {
	var target iam.Target
	if t.err == nil {
		target, t.err = iam.ParseTarget(where)
	}
	if t.err == nil && t.tokens[user] == "" {
		t.tokens[user], t.err = t.issuer.token(user)
	}
	if t.err == nil {
		question := admin.NewQuestion(admin.Subject{Credential: t.tokens[user]}, target, operations...)
		question.MinVersion = t.version
		body, t.err = json.Marshal(question)
	}
	return body
}

func (t *tour) ask(ctx context.Context, user, where, operation string) {
	body := t.question(user, where, operation)
	if t.err != nil {
		return
	}
	var answer admin.Answer
	answer, t.err = t.post(ctx, body)
	result := answer.Results[operation]
	why := string(result.Reason)
	if result.Allowed {
		why = result.Why()
	}
	t.say(fmt.Sprintf("  %-5s %-20s %-25s %-8s %s", user, where, operation, result.Verdict(), why))
}

func (t *tour) post(ctx context.Context, body []byte) (answer admin.Answer, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	resp, err := t.service.Do(req)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return answer, problem.Read(resp)
	}
	err = json.UnmarshalRead(resp.Body, &answer)
	return answer, err
}
