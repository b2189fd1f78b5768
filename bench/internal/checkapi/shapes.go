package checkapi

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
)

// What every Shapes has, whatever its size.
const (
	// Read is permitted by the role reader, Deep only by the last role of the chain, and Wide by one role of the fan.
	Read = "s0:r0:get"
	Deep = "deep:end:use"
	Wide = "wide:end:use"

	// The diver holds the first role of the chain on the project home, and the spreader the role that implies the fan.
	Diver    = "diver"
	Spreader = "spreader"
	// The holder has a grant on each project of the domain estate, and the overseer one that reaches below it.
	Holder   = "holder"
	Overseer = "overseer"
	// The joiner is in every team.
	Joiner = "joiner"

	// The crowd has a grant on the commons, each team on the hall, and a user for each role of the chain on the ladder.
	Home    = "home"
	Commons = "commons"
	Hall    = "hall"
	Ladder  = "ladder"

	teamSize = 20
)

// Shapes is a state in which one thing of each kind is very large.
type Shapes struct {
	// Users is the size of the crowd, a group. All else is in proportion.
	Users int
	Seed  uint64
}

// Estate is the number of the holder's grants, and of the projects that they are on.
func (s Shapes) Estate() int { return s.Users / 2 }

// Teams is the number of groups that the crowd is split into.
func (s Shapes) Teams() int { return s.Users / teamSize }

// Operations is the number of operations, but for Deep and Wide.
func (s Shapes) Operations() int { return s.Users / 20 }

// Chain is the number of roles that each imply the next, and also of those in the fan.
func (s Shapes) Chain() int { return s.Users / 20 }

// Tenancy is one workspace.
func (s Shapes) Tenancy() Tenancy { return Tenancy{Workspaces: 1, Members: s.Users / 5} }

// ID returns the id of the n-th of a kind, which says nothing of n.
func (s Shapes) ID(kind string, n int) string {
	sum := sha256.Sum256(fmt.Append(nil, s.Seed, kind, n))
	return fmt.Sprintf("%x", sum[:16])
}

// Part writes some of the records as JSON Lines, and counts them.
type Part func(io.Writer) (int, error)

func part(build func(add func(...record))) Part {
	return func(w io.Writer) (int, error) {
		var all []record
		build(func(records ...record) { all = append(all, records...) })
		return writeRecords(w, slices.Values(all))
	}
}

func onProject(actor, role, project string) record {
	return record{Kind: "grant", Actor: actor, RoleID: role, Target: "project:" + project}
}

// Base is what the other parts refer to.
func (Shapes) Base(issuer *Issuer) Part {
	return part(func(add func(...record)) {
		everything := []string{string(cloud.System)}
		add(record{Kind: "issuer", Issuer: issuer.url, Audience: Audience, SpeaksFor: everything, JWKS: issuer.keySet()},
			record{Kind: "caller", SPIFFEID: CallerID, Class: "core", Targets: everything},
			record{Kind: "domain", ID: "main"},
			record{Kind: "role", ID: "reader", Name: "reader", Permissions: []string{"*:*:get"}})
		for _, id := range []string{Diver, Spreader, Holder, Overseer, Joiner} {
			add(record{Kind: "user", ID: id, DomainID: "main"})
		}
		for _, id := range []string{Home, Commons, Hall, Ladder} {
			add(record{Kind: "project", ID: id, DomainID: "main"})
		}
	})
}

// Crowd is one group of all the users.
func (s Shapes) Crowd() Part {
	return part(func(add func(...record)) {
		add(record{Kind: "group", ID: "crowd", DomainID: "main"}, onProject("group:crowd", "reader", Commons))
		for n := range s.Users {
			id := s.ID("user", n)
			add(record{Kind: "user", ID: id, Name: fmt.Sprint("user-", n), DomainID: "main"}, record{Kind: "membership", GroupID: "crowd", UserID: id})
		}
	})
}

// Teamwork is the teams.
func (s Shapes) Teamwork() Part {
	return part(func(add func(...record)) {
		for n := range s.Teams() {
			id := s.ID("team", n)
			add(record{Kind: "group", ID: id, DomainID: "main"}, onProject("group:"+id, "reader", Hall), record{Kind: "membership", GroupID: id, UserID: Joiner})
			for i := range teamSize {
				add(record{Kind: "membership", GroupID: id, UserID: s.ID("user", n*teamSize+i)})
			}
		}
	})
}

// Holdings is the estate, a tree of projects with ten below each.
func (s Shapes) Holdings() Part {
	return part(func(add func(...record)) {
		add(record{Kind: "domain", ID: "estate"}, record{Kind: "grant", Actor: "user:" + Overseer, RoleID: "reader", Target: "domain:estate", Reach: cloud.Below})
		for n := range s.Estate() {
			project := record{Kind: "project", ID: s.ID("project", n), DomainID: "estate"}
			if n >= 10 {
				project.ParentID = s.ID("project", n/10-1)
			}
			add(project, onProject("user:"+Holder, "reader", project.ID))
		}
	})
}

func shapedOperation(n int) string {
	return fmt.Sprintf("s%d:r%d:%s", n/100, n/5, [...]string{"get", "list", "create", "update", "delete"}[n%5])
}

// Registry is the operations.
func (s Shapes) Registry() Part {
	return part(func(add func(...record)) {
		add(record{Kind: "operation", Name: Deep}, record{Kind: "operation", Name: Wide})
		for n := range s.Operations() {
			add(record{Kind: "operation", Name: shapedOperation(n), Aliases: []string{fmt.Sprint("rule_", n)}})
		}
	})
}

// Roles is the chain and the fan.
func (s Shapes) Roles() Part {
	return part(func(add func(...record)) {
		fan := record{Kind: "role", ID: "fan", Name: "fan"}
		for n := range s.Chain() {
			link := record{Kind: "role", ID: s.ID("link", n), Name: fmt.Sprint("link-", n), Permissions: []string{shapedOperation(n)}, Implies: []string{s.ID("link", n+1)}}
			blade := record{Kind: "role", ID: s.ID("blade", n), Name: fmt.Sprint("blade-", n), Permissions: []string{fmt.Sprintf("*:r%d:*", n/5)}}
			if n == s.Chain()-1 {
				link.Permissions, link.Implies, blade.Permissions = []string{Deep}, nil, []string{Wide}
			}
			fan.Implies = append(fan.Implies, blade.ID)
			add(link, blade, onProject("user:"+s.ID("user", n), link.ID, Ladder))
		}
		add(fan, onProject("user:"+Diver, s.ID("link", 0), Home), onProject("user:"+Spreader, fan.ID, Home))
	})
}

// Doomed is a domain that holds as many grants as the crowd has users, among a tenth as many users and a hundredth as many projects.
func (s Shapes) Doomed() Part {
	return part(func(add func(...record)) {
		users, projects := s.Users/10, s.Users/100
		add(record{Kind: "domain", ID: "doomed"})
		for n := range projects {
			add(record{Kind: "project", ID: s.ID("doomed project", n), DomainID: "doomed"})
		}
		for n := range users {
			id := s.ID("doomed user", n)
			add(record{Kind: "user", ID: id, DomainID: "doomed"})
			for i := range 10 {
				add(onProject("user:"+id, "reader", s.ID("doomed project", (n+i)%projects)))
			}
		}
	})
}
