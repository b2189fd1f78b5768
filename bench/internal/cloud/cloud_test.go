package cloud

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestOracle(t *testing.T) {
	c := &Cloud{System: &Target{Kind: System}}
	acme, closed := c.System.addChild(Domain, "acme"), c.System.addChild(Domain, "closed")
	closed.Disabled = true
	web, old := acme.addChild(Project, "web"), closed.addChild(Project, "old")
	staging := web.addChild(Project, "staging")

	ops := &Actor{Kind: Group, Domain: acme}
	ada := &Actor{Kind: User, ID: "ada", Domain: acme, Groups: []*Actor{ops}}
	auditor := &Actor{Kind: User, ID: "auditor", Domain: acme}
	owner := &Actor{Kind: User, ID: "owner", Domain: acme}
	left := &Actor{Kind: User, ID: "left", Domain: acme, Groups: []*Actor{ops}, Disabled: true}
	stranded := &Actor{Kind: User, ID: "stranded", Domain: closed, Groups: []*Actor{ops}}
	c.addGrant(&Grant{ada, Member, web, Subtree})
	c.addGrant(&Grant{ops, Manager, web, Below})
	c.addGrant(&Grant{auditor, Reader, c.System, Subtree})
	c.addGrant(&Grant{owner, Admin, acme, Self})

	for _, tc := range []struct {
		user   *Actor
		target *Target
		want   Role
	}{
		{ada, acme, NoRole},
		{ada, web, Member},
		{ada, staging, Manager},
		{auditor, c.System, Reader},
		{auditor, staging, Reader},
		{auditor, old, NoRole},
		{owner, acme, Admin},
		{owner, web, NoRole},
		{left, staging, NoRole},
		{stranded, staging, NoRole},
	} {
		if got := tc.user.RoleOn(tc.target); got != tc.want {
			t.Errorf("%s on %s: got %q, want %q", tc.user.ID, tc.target.ID, got, tc.want)
		}
	}
}

func TestShape(t *testing.T) {
	for _, shape := range []Shape{Small, Small.Hard()} {
		c := Generate(shape, 1)
		counts := []int{len(c.Domains), len(c.Projects), len(c.Users), len(c.Groups), len(c.Grants)}
		if want := []int{10, 1000, 2000, 200, 10000}; !slices.Equal(counts, want) {
			t.Errorf("%+v: counts are %v, want %v", shape, counts, want)
		}
		deepest := 0
		for _, project := range c.Projects {
			depth := 0
			for at := project; at.Kind == Project; at = at.Parent {
				depth++
			}
			deepest = max(deepest, depth)
		}
		if deepest != shape.Depth {
			t.Errorf("%+v: projects nest %d deep", shape, deepest)
		}
		var memberships, toUsers, onDomains float64
		for _, user := range c.Users {
			memberships += float64(len(user.Groups))
		}
		for _, g := range c.Grants {
			if g.Actor.Kind == User {
				toUsers++
			}
			if g.Target.Kind == Domain {
				onDomains++
			}
		}
		near(t, "memberships", memberships, 1000*float64(shape.MinGroups+shape.MaxGroups))
		near(t, "grants to users", toUsers, 7000)
		near(t, "grants on domains", onDomains, 500)
	}
}

func TestSeedFixesEverything(t *testing.T) {
	describe := func(seed uint64) string {
		var b strings.Builder
		c := Generate(Small, seed)
		for _, g := range c.Grants {
			fmt.Fprintln(&b, g.Actor.ID, g.Role, g.Target.ID, g.Reach)
		}
		for _, q := range c.Questions(20, 50, seed) {
			fmt.Fprintln(&b, q.User.ID, q.Operation, q.Checks[0].Target.ID, q.Allowed())
		}
		return b.String()
	}
	first := describe(1)
	if describe(1) != first {
		t.Error("one seed gave two clouds")
	}
	if describe(2) == first {
		t.Error("two seeds gave one cloud")
	}
}

func TestQuestions(t *testing.T) {
	c := Generate(Medium, 1)
	for size, count := range map[int]int{1: len(c.Users), 50: 200, 1000: 50} {
		questions := c.Questions(count, size, 1)
		users := map[*Actor]bool{}
		for _, q := range questions {
			users[q.User] = true
			targets := map[*Target]bool{}
			for _, check := range q.Checks {
				targets[check.Target] = true
			}
			if len(q.Checks) != size || len(targets) != size {
				t.Fatalf("%d checks of %d distinct targets, want %d", len(q.Checks), len(targets), size)
			}
		}
		if len(users) != count {
			t.Errorf("size %d: %d users in %d questions", size, len(users), count)
		}
		near(t, fmt.Sprint("allowed share at size ", size), AllowedShare(questions), 0.5)
	}
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > want/10 {
		t.Errorf("%s: got %g, want about %g", what, got, want)
	}
}
