package console

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// finding is the answer to who, where and what.
type finding struct {
	Who, Where, What string
	admin.Result
	explain.Explanation
	Roles   []string
	Version iam.Version
}

type exploredEvent struct {
	User      string     `json:"user"`
	Sub       string     `json:"sub"`
	Target    iam.Target `json:"target"`
	Operation string     `json:"operation"`
}

// loadExplorer returns nil until a question has been asked. One that cannot be is shown beside the form.
func loadExplorer(v *visit, client *admin.Client) (*finding, error) {
	who, where, what := strings.TrimSpace(v.Field("who")), strings.TrimSpace(v.Field("where")), strings.TrimSpace(v.Field("what"))
	if who == "" || where == "" || what == "" {
		return nil, nil
	}
	f, err := explore(v, client, who, where, what)
	if err != nil {
		v.Problem = problem.From(err, v.Log)
	}
	return f, nil
}

func explore(v *visit, client *admin.Client, who, where, what string) (*finding, error) {
	target, label, err := client.ResolveTarget(v.ctx, where)
	if err != nil {
		return nil, err
	}
	f := &finding{Where: label, What: what}
	var sub string
	if sub, f.Who, err = client.ResolveUser(v.ctx, who); err != nil {
		return nil, err
	}
	// The inspection's own event names this node, and this one the person.
	if err := audit.Record(v.Tenants.Audit, "console.explored", "", exploredEvent{v.By.Subject, sub, target, what}); err != nil {
		return nil, err
	}
	answer, err := client.Call[admin.Explained](v.ctx, http.MethodPost, check.InspectPath, admin.NewQuestion(admin.Subject{Sub: sub}, target, what))
	if err != nil {
		return nil, err
	}
	f.Result, f.Explanation, f.Roles, f.Version = answer.Results[what], answer.Explanations[what], answer.Roles, answer.Version
	return f, nil
}

// hop is one box in the drawing of a grant, with the words on the line that leads to it.
type hop struct{ By, Kind, Name string }

// Holding returns the line from the user to the permission.
func (f *finding) Holding(p explain.Path) []hop {
	hops := []hop{{"", "user", strings.TrimPrefix(f.Who, "user ")}}
	if p.Actor.Kind == iam.GroupActor {
		hops = append(hops, hop{"is in", "group", cmp.Or(p.ActorName, p.Actor.ID)})
	}
	by := "holds"
	for _, role := range p.Roles {
		hops, by = append(hops, hop{by, "role", role.Name}), "implies"
	}
	if p.Roles != nil {
		by = "permits"
	}
	if p.Permission != (iam.Pattern{}) {
		hops = append(hops, hop{by, "permission", p.Permission.String()})
	}
	return hops
}

// Reaching returns the line from where the grant is down to the target.
func (*finding) Reaching(p explain.Path) (hops []hop) {
	for i, t := range p.Targets {
		kind, id, _ := strings.Cut(t.String(), ":")
		hops = append(hops, hop{[...]string{"", "contains"}[min(i, 1)], kind, cmp.Or(id, "all")})
	}
	return hops
}

// Miss returns why a grant is not enough, or "".
func (*finding) Miss(p explain.Path) string {
	if steps := p.Steps(); p.Miss != "" {
		return steps[len(steps)-1].Text
	}
	return ""
}
