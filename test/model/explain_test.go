package model

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// inquiry is one state, as the check sees it and as explanations do.
type inquiry struct {
	*rapid.T
	g       generator
	model   state
	indexed decide.Graph
	walk    source.Walk
	pins    *explain.Pins
	seen    map[string]int
}

func (q inquiry) check(subject decide.Subject, target iam.Target, operation string) decide.Decision {
	var e decide.Evaluator
	e.Begin(q.indexed, subject, nil, q.g.now)
	return e.Decide(e.Locate(target)[0], operation)
}

// pages follows a listing to its end, a few at a time.
func (q inquiry) pages(s explain.Search, search func(explain.Search) (explain.Page, error), key func(explain.Found) string) (keys []string, _ error) {
	for s.Now, s.Limit = q.g.now, 1+q.g.IntN(3); ; q.seen["a further page"]++ {
		var page explain.Page
		read := func(w source.Walk, pad *explain.Pad, _ time.Time) (_ bool, err error) {
			s.Walk, s.Pad = w, pad
			page, err = search(s)
			return page.Next != "", err
		}
		// Only a page that comes through the pins has the note of the one before.
		var err error
		if q.g.oneIn(4) {
			_, err = read(q.walk, nil, time.Now())
			testkit.OK(q, q.walk.Settle())
		} else {
			err = q.pins.Read("", time.Now(), read)
		}
		if err != nil {
			return nil, err
		}
		if len(page.Found) > s.Limit || page.Next != "" && len(page.Found) < s.Limit {
			q.Fatalf("a page of %d holds %d, and goes on at %q", s.Limit, len(page.Found), page.Next)
		}
		for _, f := range page.Found {
			keys = append(keys, key(f))
		}
		if s.After = page.Next; s.After == "" {
			return keys, nil
		}
	}
}

func (q inquiry) bounds() iam.TargetSet {
	return pick(q.g, iam.TargetSet{iam.System: true}, iam.NewTargetSet(some(q.g, q.g.target)))
}

func (q inquiry) who() {
	target, operation, bounds := q.g.target(), pick(q.g, asked...), q.bounds()
	got, err := q.pages(explain.Search{Operation: operation, Range: bounds},
		func(s explain.Search) (explain.Page, error) { return s.Who(target) }, func(f explain.Found) string { return f.UserID })
	var want []string
	for _, user := range all[*iam.User](q.model) {
		if q.model.inside(target, bounds) && q.check(decide.Subject{Sub: user.ID}, target, operation).Allowed() {
			want = append(want, user.ID)
		}
	}
	if slices.Sort(want); !slices.Equal(got, want) || (err == nil) != q.model.inside(target, bounds) {
		q.Fatalf("who may %s on %s within %v: got %q, %v, want %q\nin %q", operation, target, bounds, got, err, want, q.model.lines())
	}
	q.seen["a listed user"] += len(got)
}

func (q inquiry) where() {
	subject, operation, bounds := q.g.subject(q.model), pick(q.g, asked...), q.bounds()
	got, err := q.pages(explain.Search{Operation: operation, Range: bounds},
		func(s explain.Search) (explain.Page, error) { return s.Where(subject) }, func(f explain.Found) string { return f.Target.String() })
	var want []string
	for name := range q.model {
		if target, err := iam.ParseTarget(name); err == nil {
			want = append(want, target.String())
		}
	}
	want = slices.DeleteFunc(append(want, iam.System.String()), func(name string) bool {
		target := testkit.Must(iam.ParseTarget(name))
		return !q.model.inside(target, bounds) || !q.check(subject, target, operation).Allowed()
	})
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) || err != nil {
		q.Fatalf("where %s may %s within %v: got %q, %v, want %q\nin %q", testkit.JSON(subject), operation, bounds, got, err, want, q.model.lines())
	}
	q.seen["a listed target"] += len(got)
}

// rules is the rules whose failure each reason stands for.
var rules = map[decide.Reason][]int{
	"": {0}, decide.CredentialInvalid: {1}, decide.NoGrant: {2, 4}, decide.UnknownOperation: {3}, decide.OutsideDelegation: {5}, decide.Restricted: {6},
}

func (q inquiry) explains() {
	subject, target, operation, everywhere := q.g.subject(q.model), q.g.target(), pick(q.g, asked...), iam.TargetSet{iam.System: true}
	if subject.Delegation != nil && !q.g.oneIn(4) {
		target = iam.Target{Kind: iam.ProjectTarget, ID: subject.Delegation.ProjectID}
	}
	e := new(decide.Evaluator)
	e.Begin(q.walk, subject, everywhere, q.g.now)
	got := (&explain.Explainer{Evaluator: e, Walk: q.walk, Subject: subject, Range: everywhere}).Explain(e.Locate(target)[0], operation)
	want := q.model.decide(subject, target, operation, q.g.now)
	sound := slices.Contains(rules[q.check(subject, target, operation).Reason], got.Rule) && got.Summary != "" && q.bearsOut(got.Cause, subject, target)
	var enough []string
	for _, path := range got.Grants {
		if sound = sound && q.links(path, subject.Sub, target); path.Miss == "" && len(path.Roles) > 0 {
			enough = append(enough, via(path.Roles[0].ID, iam.Pattern{}, path.Targets[0]))
		} else if path.Miss == "" {
			enough = append(enough, via("", path.Permission, path.Targets[0]))
		}
		q.seen["miss "+string(path.Miss)]++
	}
	slices.Sort(enough)
	slices.Sort(want.via)
	if !sound || got.Rule != 1 && got.MoreGrants == 0 && !slices.Equal(enough, want.via) {
		q.Fatalf("%s on %s for %s\ngot %s\nwant %+v\nin %q", operation, target, testkit.JSON(subject), testkit.JSON(got), want, q.model.lines())
	}
	q.seen[string(cmp.Or(got.Cause, "allowed"))]++
}

// bearsOut reports that a cause which is a fact of the records is true.
func (q inquiry) bearsOut(cause decide.Cause, subject decide.Subject, target iam.Target) bool {
	user, _ := q.model["user:"+subject.Sub].(*iam.User)
	line, enabled := q.model.lineage(target)
	switch cause {
	case decide.TokenRevoked:
		return slices.ContainsFunc(subject.Token.IDs, func(id string) bool { return !q.model.lacks("revocation:" + id + "/") })
	case decide.UserRevoked:
		return q.model["revocation:/"+subject.Sub].(*iam.Revocation).IssuedBefore >= subject.Token.IssuedAt
	case decide.UserUnknown:
		return user == nil
	case decide.UserDisabled:
		return bool(user.Disabled)
	case decide.UserDomainDisabled:
		return bool(q.model["domain:"+user.DomainID].(*iam.Domain).Disabled)
	case decide.TargetUnknown:
		return line == nil
	case decide.TargetDisabled:
		return line != nil && !enabled
	case decide.OtherProject:
		return target.String() != "project:"+subject.Delegation.ProjectID
	}
	return true
}

// links reports that each step of a path is a record.
func (q inquiry) links(p explain.Path, sub string, target iam.Target) bool {
	grant := &iam.Grant{Actor: p.Actor, Target: p.Targets[0], Reach: p.Reach, ExpiresAt: p.ExpiresAt, Permission: p.Permission}
	for i, step := range p.Roles {
		role := q.model["role:"+step.ID].(*iam.Role)
		grant.RoleID, grant.Permission = p.Roles[0].ID, iam.Pattern{}
		if last := i == len(p.Roles)-1; last && p.Miss != decide.LacksOperation && !slices.Contains(role.Permissions, p.Permission) ||
			!last && !slices.Contains(role.Implies, p.Roles[i+1].ID) {
			return false
		}
	}
	line, _ := q.model.lineage(target)
	stored := q.model[nameOf(grant)]
	return stored != nil && text(stored) == text(grant) && slices.Equal(p.Targets, line[len(line)-len(p.Targets):]) &&
		(p.Actor.String() == "user:"+sub || !q.model.lacks("membership:"+p.Actor.ID+"/"+sub))
}

func TestExplanationsAndListingsAgreeWithTheCheck(t *testing.T) {
	tempDir, seen := t.TempDir, make(map[string]int)
	rapid.Check(t, func(t *rapid.T) {
		g := generator{rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), iam.InstantOf(time.Unix(1_800_000_000, 0))}
		sys := start(t, tempDir())
		defer sys.stop()
		written := make(state)
		for range 8 {
			changes, batch := g.write(written), apply.NewBatch(nil)
			for _, c := range changes {
				batch.Add(iam.Change{Record: clone(c.Record), Delete: c.Delete})
			}
			if sys.write(batch, g.now) != nil {
				continue
			}
			written = written.apply(changes, g.now)
			model := maps.Clone(written)
			maps.Copy(model, builtIn())
			indexed, pins := testkit.Must(sys.source.Open()), &explain.Pins{Open: sys.source.OpenWalk}
			testkit.OK(t, sys.source.SetIndexed(!g.oneIn(8)))
			q := inquiry{t, g, model, indexed, testkit.Must(sys.source.OpenWalk()), pins, seen}
			for range 20 {
				q.who()
				q.where()
				q.explains()
			}
			testkit.OK(t, cmp.Or(q.walk.Close(), pins.Close(), sys.source.SetIndexed(true)))
		}
	})
	t.Log(seen)
	for _, outcome := range []string{
		"a listed user", "a listed target", "a further page", "allowed", "token_revoked", "user_revoked", "issuer_out_of_reach", "user_unknown",
		"user_disabled", "target_unknown", "target_disabled", "operation_unregistered", "nothing_granted", "other_project",
		"service_grant_ended", "role_not_delegated", "target_restricted", "operation_restricted",
		"miss lacks_operation", "miss out_of_reach", "miss expired", "miss membership_expired", "miss not_delegated",
	} {
		if seen[outcome] == 0 {
			t.Errorf("no case came out as %q", outcome)
		}
	}
}
