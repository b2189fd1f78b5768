package demo

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/replica"
	"github.com/corbel-iam/corbel/internal/svid"
	"github.com/corbel-iam/corbel/internal/voter"
)

// tour is a service asking a replica. Its first error sticks, and skips the rest.
type tour struct {
	out            io.Writer
	dir            string
	voter, replica *node
	admin          *admin.Client
	service        *svid.Client
	issuer         *issuer
	tokens         map[string]string
	version        iam.Version
	err            error
}

// issue returns the folder of a new SVID.
func (t *tour) issue(ctx context.Context, path string) string {
	dir := filepath.Join(t.dir, filepath.Base(path)+"-svid")
	if t.err == nil {
		_, t.err = t.admin.IssueSVID(ctx, operator.SVIDRequest{SpiffeID: "spiffe://corbel.local" + path}, dir)
	}
	return dir
}

func (t *tour) give(ctx context.Context, options Options) {
	if t.voter = t.start(ctx, voter.Run, "voter", "--listen", options.Listen, "--internal-listen", options.InternalListen); t.err != nil {
		return
	}
	if t.admin, t.err = admin.Open(t.voter.Data); t.err != nil {
		return
	}
	defer t.admin.Close()
	t.issuer, t.err = newIssuer()
	t.apply(ctx, examples.Cloud)
	t.replica = t.start(ctx, replica.Run, "replica", "--listen", "127.0.0.1:0", "--internal-listen", "127.0.0.1:0",
		"--svid", t.issue(ctx, svid.Learner.Path()+"replica"), "--join", t.voter.InternalAddr.String(), "--max-staleness", "3s")
	nova := t.issue(ctx, "/service/nova")
	identity, err := svid.Load(nova)
	if t.err = cmp.Or(t.err, err); t.err != nil {
		return
	}
	t.service = svid.NewClient(identity)
	defer t.service.Close()
	t.write(ctx, iam.Change{Record: t.issuer.record})
	t.showDecisions(ctx)
	t.showOutage(ctx)
	t.showCommands(nova, t.showScorecard(ctx))
	t.showConsole(ctx)
}

func (t *tour) showDecisions(ctx context.Context) {
	t.say("A voter and a replica are running with examples/cloud.yaml. The service nova asks the replica:\n")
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
	t.write(ctx, iam.Change{Record: &iam.Revocation{UserID: "mara", IssuedBefore: iam.Now()}})
	t.ask(ctx, "mara", "project:billing", "compute:quotas:update")
}

func (t *tour) showOutage(ctx context.Context) {
	t.err = cmp.Or(t.err, t.voter.stop())
	t.say("\nThe control plane stops. The replica answers on its own:\n")
	t.ask(ctx, "rhea", "project:web", "compute:servers:list")
	t.say("\nPast its --max-staleness, 3s here, it refuses rather than guess:\n")
	t.await(ctx, t.replica, false)
	t.ask(ctx, "rhea", "project:web", "compute:servers:list")
	t.say("\nThe control plane returns:\n")
	t.voter = t.start(ctx, voter.Run, "voter", "--listen", t.voter.PublicAddr.String(), "--internal-listen", t.voter.InternalAddr.String())
	t.await(ctx, t.replica, true)
	t.ask(ctx, "rhea", "project:web", "compute:servers:list")
}

func (t *tour) showCommands(svidDir, apiKey string) {
	request := filepath.Join(t.dir, "check.json")
	body := t.question("rhea", "project:web", "compute:servers:list", "compute:servers:delete")
	if t.err = cmp.Or(t.err, os.WriteFile(request, body, 0o600)); t.err != nil {
		return
	}
	t.say("\nAsk as nova yourself, with Rhea's token:\n\n  " + shellescape.QuoteCommand([]string{
		"curl", "-sS", "--cacert", filepath.Join(svidDir, svid.BundleFile), "--cert", filepath.Join(svidDir, svid.CertFile),
		"--key", filepath.Join(svidDir, svid.KeyFile), "-d", "@" + request, "https://" + t.replica.InternalAddr.String() + check.CheckPath,
	}))
	t.say("\nOr as the operator:\n\n  " + program() + " " + shellescape.QuoteCommand([]string{
		"check", "--data", string(t.voter.Data), "ada", "project:web", "compute:servers:delete",
	}))
	t.say("\nOr as that tenant:\n\n  CORBEL_URL=" + t.voter.URL + " CORBEL_API_KEY=" + apiKey + " " + program() + " scorecards list")
	t.say("\nEvery decision is in " + filepath.Join(t.replica.Data.Logs(), "decisions.jsonl"))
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
	reply, err := t.service.Do(ctx, http.MethodPost, t.replica.InternalAddr.String(), check.CheckPath, nil, body, false)
	var answer admin.Answer
	if err == nil {
		answer, err = reply.Decode[admin.Answer]()
	}
	result := answer.Results[operation]
	verdict, why := result.Verdict(), string(result.Reason)
	switch {
	case problem.Is(err, problem.Stale):
		verdict, why = "refused", string(problem.Stale)
	case err != nil:
		t.err = err
	case result.Allowed:
		why = result.Why()
	}
	t.say(fmt.Sprintf("  %-5s %-20s %-25s %-8s %s", user, where, operation, verdict, why))
}
