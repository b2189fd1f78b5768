package demo

import (
	"context"
	"fmt"
	"net/http"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/console"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// showScorecard has a tenant score two of the shared harnesses, and returns the tenant's API key.
func (t *tour) showScorecard(ctx context.Context) (apiKey string) {
	var key tenant.TenantKey
	if t.err == nil {
		_, t.err = t.admin.LoadShared(ctx, examples.Shared)
	}
	if t.err == nil {
		key, t.err = t.admin.Perform(ctx, tenantapi.IssueTenantKey, tenant.TenantKeyRequest{Workspace: workspace, Name: "Initech"})
	}
	client := admin.Public(t.voter.URL, http.Header{"Authorization": {"Bearer " + key.APIKey}})
	defer client.Close()
	t.say("\nThe same graph holds workspaces. The workspace " + workspace + " scores two shared harnesses on the dataset shout:\n")
	for _, harness := range []string{"echo", "uppercase"} {
		var card eval.Scorecard
		if t.err == nil {
			request := eval.ScorecardRequest{Dataset: spec.ParseRef("shout"), Harness: spec.ParseRef(harness)}
			card, t.err = client.Perform(ctx, tenantapi.RunScorecard, request)
		}
		if t.err == nil {
			card, t.err = client.Await(ctx, tenantapi.GetScorecard, card.ID, func(card eval.Scorecard) eval.Status { return card.Status })
		}
		t.say(fmt.Sprintf("  %-16s %d of %d passed", card.Harness.ID+"@"+card.Harness.Version, card.Summary.Passed, card.Summary.Total))
	}
	return key.APIKey
}

const workspace = "initech"

// showConsole prints a link that signs the operator in, as an admin of the tenant's workspace.
func (t *tour) showConsole(ctx context.Context) {
	var link console.Link
	if t.err == nil {
		link, t.err = t.admin.Call[console.Link](ctx, http.MethodPost, console.LoginLinkPath, console.LinkRequest{})
	}
	t.write(ctx, iam.Change{Record: &iam.User{ID: link.Subject, DomainID: iam.OwnDomain}})
	t.write(ctx, iam.Change{Record: schema.Seat{Workspace: workspace, User: link.Subject}.Grant(iam.Admin)})
	t.say("\nOpen the console. The link works once:\n\n  " + link.URL)
}
