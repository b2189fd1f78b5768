package importer

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/index"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

const (
	// Up to maxExhaustive, every user is asked about on every target. Past it, each is
	// asked about where their grants are, just below, and on some others.
	maxExhaustive = 200_000
	maxPerUser    = 1000
	othersPerUser = 8
	maxListed     = 20
)

type question struct {
	Target     map[string]string `json:"target"`
	Operations []string          `json:"operations"`
}

type inspection struct {
	Subject    admin.Subject `json:"subject"`
	Checks     []question    `json:"checks"`
	MinVersion iam.Version   `json:"min_version"`
}

type inspected struct {
	Checks []admin.Answer `json:"checks"`
}

// verifier holds the running server to the roles that Keystone's rows give, cycles, orphans and all.
type verifier struct {
	version iam.Version
	graph   *index.Graph
	users   []string
	targets []iam.Target
	child   map[iam.Target]iam.Target
	granted map[iam.Actor][]iam.Target
	// more is the actors to whom Corbel's own records give more than Keystone did.
	more map[iam.Actor]bool
}

func (p *planner) verifier() *verifier {
	v := &verifier{version: p.version, child: map[iam.Target]iam.Target{}, granted: map[iam.Actor][]iam.Target{}, more: map[iam.Actor]bool{}}
	builder := index.NewBuilder()
	for _, key := range slices.Sorted(maps.Keys(p.records)) {
		switch r := p.records[key].(type) {
		case *iam.Grant:
			continue
		case *iam.User:
			if p.served(key) {
				v.users = append(v.users, r.ID)
			}
		case *iam.Domain:
			if p.domains[r.ID] {
				v.targets = append(v.targets, iam.Target{Kind: iam.DomainTarget, ID: r.ID})
			}
		case *iam.Project:
			if t := (iam.Target{Kind: iam.ProjectTarget, ID: r.ID}); p.domains[r.DomainID] {
				v.targets, v.child[r.Parent()] = append(v.targets, t), t
			}
		}
		builder.Apply(iam.Change{Record: p.records[key]})
	}
	if p.whole() {
		v.targets = append(v.targets, iam.System)
	}
	for _, g := range p.assignments {
		builder.Apply(iam.Change{Record: g})
		v.granted[g.Actor] = append(v.granted[g.Actor], g.Target)
	}
	for key, record := range p.state {
		if g, ok := record.(*iam.Grant); ok && !p.owns(key) {
			v.more[g.Actor] = true
		} else if m, ok := record.(*iam.Membership); ok && p.route(domainIn(p.state, schema.Key(&iam.Group{ID: m.GroupID}))) == nil {
			v.more[iam.Actor{Kind: iam.UserActor, ID: m.UserID}] = true
		}
	}
	roles := slices.DeleteFunc(slices.Clone(p.roles), iam.ReservedRole)
	for i, role := range roles {
		if unfit(role) != nil { // it has been listed, and like a domain's role it shows no name
			roles[i] = &iam.Role{ID: role.ID, DomainID: role.ID, Implies: role.Implies}
		}
	}
	v.graph = builder.Publish(decide.NewPolicy(nil, roles))
	return v
}

// about returns where to ask about the nth user, and whether that user may have more roles than Keystone gave.
func (v *verifier) about(n int) (targets []iam.Target, more bool) {
	actors := []iam.Actor{{Kind: iam.UserActor, ID: v.users[n]}}
	user, _ := v.graph.User(v.users[n])
	for _, m := range v.graph.Memberships(nil, user.Actor) {
		actors = append(actors, v.graph.Actor(m.Group))
	}
	more = slices.ContainsFunc(actors, func(a iam.Actor) bool { return v.more[a] })
	if len(v.users)*len(v.targets) <= maxExhaustive {
		return v.targets, more
	}
	for i := range othersPerUser {
		targets = append(targets, v.targets[(n*othersPerUser+i)%len(v.targets)])
	}
	for _, actor := range actors {
		for _, t := range v.granted[actor] {
			if targets = append(targets, t); v.child[t].Kind != 0 {
				targets = append(targets, v.child[t])
			}
		}
	}
	return targets[:min(len(targets), maxPerUser)], more
}

// tally is how many answers were compared, and those that differ.
type tally struct {
	compared  int
	differing []string
}

func (t *tally) err() error {
	if t.differing == nil {
		return nil
	}
	return fmt.Errorf("the import is written, but %d of %d answers differ:\n%s", len(t.differing), t.compared, strings.Join(t.differing[:min(len(t.differing), maxListed)], "\n"))
}

// compare asks the server about the nth user.
func (v *verifier) compare(ctx context.Context, server *admin.Client, n int, found *tally) error {
	var e decide.Evaluator
	user := v.users[n]
	targets, more := v.about(n)
	for run := range slices.Chunk(targets, maxPerUser) {
		request := inspection{Subject: admin.Subject{Sub: user}, MinVersion: v.version}
		for _, t := range run {
			request.Checks = append(request.Checks, question{Target: admin.WireTarget(t)})
		}
		reply, err := server.Call[inspected](ctx, http.MethodPost, check.InspectPath, request)
		if err != nil {
			return err
		}
		e.Begin(v.graph, decide.Subject{Sub: user}, nil, iam.Now())
		for i, at := range e.Locate(run...) {
			before, after := e.Roles(at), reply.Checks[i].Roles
			lost := slices.ContainsFunc(before, func(role string) bool { return !slices.Contains(after, role) })
			if found.compared++; lost || !more && len(after) != len(before) {
				found.differing = append(found.differing, fmt.Sprintf("user %q on %q had %q, and has %q", user, run[i], before, after))
			}
		}
	}
	return nil
}
