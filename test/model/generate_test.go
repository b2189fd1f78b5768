package model

import (
	"math/rand/v2"
	"slices"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// The same few ids serve every kind, and some are prefixes of others, so that
// any confusion between records shows.
var (
	ids         = []string{"a", "a b", "ab", "é"}
	operations  = []string{"compute:servers:list", "compute:servers:delete", "image:images:list"}
	aliases     = []string{"index", "os:servers:index"}
	asked       = slices.Concat(operations, operations, operations, aliases, []string{"corbel:state:read", "no:such:thing"})
	permissions = []string{"*:*:*", "*:*:list", "compute:*:*", "compute:servers:delete", "image:images:list", "corbel:*:*", "os:servers:index"}
	someKeys    = testkit.NewIssuer("").Record().JWKS
)

type generator struct {
	*rand.Rand
	now iam.Instant
}

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }

func some[T any](g generator, one func() T) []T {
	list := []T{}
	for range g.IntN(3) {
		list = append(list, one())
	}
	return list
}

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }
func (g generator) id() string       { return pick(g, ids...) }
func (g generator) domain() string   { return pick(g, "a", "a", "a", "ab") }

func (g generator) rarely(id string) string { return pick(g, "", "", "", id) }

func (g generator) permission() iam.Pattern {
	return testkit.Must(iam.ParsePattern(pick(g, permissions...)))
}

func (g generator) instant() iam.Instant { return g.now + iam.Instant(g.IntN(5)-2) }
func (g generator) expiry() iam.Instant  { return pick(g, 0, 0, 0, g.instant()) }

func (g generator) target() iam.Target {
	project := iam.Target{Kind: iam.ProjectTarget, ID: g.id()}
	return pick(g, iam.System, iam.Target{Kind: iam.DomainTarget, ID: g.domain()}, project, project, project)
}

func (g generator) wide() iam.Target {
	return pick(g, iam.System, iam.System, iam.Target{Kind: iam.DomainTarget, ID: g.domain()})
}

func (g generator) record() iam.Record {
	disabled := iam.Disabled(g.oneIn(20))
	grant := &iam.Grant{
		Actor:  iam.Actor{Kind: pick(g, iam.UserActor, iam.GroupActor), ID: g.id()},
		RoleID: g.id(), Target: g.target(), Reach: pick(g, iam.Self, iam.Below, iam.Subtree), ExpiresAt: g.expiry(),
	}
	if g.oneIn(5) {
		grant.RoleID, grant.Permission = "", g.permission()
	}
	roleID := g.id()
	return pick[iam.Record](g,
		&iam.Domain{ID: g.domain(), Disabled: disabled},
		&iam.Project{ID: g.id(), DomainID: g.domain(), Disabled: disabled},
		&iam.Project{ID: g.id(), DomainID: g.domain(), ParentID: g.id(), Disabled: disabled},
		&iam.User{ID: g.id(), DomainID: g.domain(), Disabled: disabled},
		&iam.Group{ID: g.id(), DomainID: g.domain()},
		&iam.Membership{GroupID: g.id(), UserID: g.id(), ExpiresAt: g.expiry()},
		&iam.Operation{Name: testkit.Must(iam.ParsePattern(pick(g, operations...))), Privileged: g.oneIn(4),
			Aliases: some(g, func() string { return pick(g, aliases...) })},
		&iam.Role{ID: roleID, Name: "name " + pick(g, roleID, roleID, g.id()), DomainID: g.rarely(g.domain()),
			Implies: some(g, g.id), Permissions: some(g, g.permission)},
		&iam.Role{ID: roleID, Name: "name " + roleID, Permissions: some(g, g.permission)},
		grant, grant, grant, grant,
		&iam.ServiceGrant{ID: g.id(), UserID: g.id(), ProjectID: g.id(), Grantee: "spiffe://td/heat", RoleIDs: some(g, g.id)},
		pick[iam.Record](g,
			&iam.Revocation{JTI: g.id(), ExpiresAt: g.instant()},
			&iam.Revocation{UserID: g.id(), IssuedBefore: g.instant()},
			&iam.Issuer{Iss: g.id(), Audience: "aud", SpeaksFor: some(g, g.wide), JWKS: slices.Clone(someKeys)},
			&iam.Caller{SpiffeID: "spiffe://td/" + pick(g, "x", "*"), Targets: some(g, g.target), UserID: g.rarely(g.id())},
		),
	)
}

func (g generator) change() iam.Change {
	c := iam.Change{Record: g.record()}
	if err := c.Normalize(); err != nil {
		panic(err)
	}
	c.Delete = c.Record.Kind() != iam.KindRevocation && g.oneIn(24)
	return c
}

// write returns a few changes. Most writes are made to be sound, so that the
// state grows; the rest are as they come.
func (g generator) write(s state) (changes []iam.Change) {
	careful, n := !g.oneIn(4), 1+g.IntN(6)
	if len(all[*iam.Project](s)) == 0 {
		careful, n = true, 80
	}
	for ; n > 0; n-- {
		if longer := append(slices.Clone(changes), g.change()); !careful || s.apply(longer, g.now) != nil {
			changes = longer
		}
	}
	g.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
	return changes
}

func (g generator) subject(s state) decide.Subject {
	subject := decide.Subject{Sub: g.id()}
	if g.oneIn(20) {
		subject.Sub = iam.Operator
	}
	if !g.oneIn(4) {
		subject.Token = &decide.Token{
			IDs:      []string{"fresh", g.rarely(g.id()) + pick(g, "", "x")},
			IssuedAt: pick(g, 0, g.instant(), g.now+9, g.now+9, g.now+9), SpeaksFor: iam.TargetSet{pick(g, g.wide(), iam.System): true},
		}
		subject.Token.IDs = slices.DeleteFunc(subject.Token.IDs, func(id string) bool { return id == "" })
		if g.oneIn(8) {
			subject.Token.Services = []string{"compute"}
		}
	}
	if g.oneIn(3) {
		subject.Delegation = &iam.Delegation{ProjectID: g.id(), RoleIDs: append(some(g, g.id), g.id()), GrantID: g.rarely(g.id())}
		if grants := all[*iam.ServiceGrant](s); len(grants) > 0 && g.oneIn(2) {
			grant := pick(g, grants...)
			subject.Sub, subject.Delegation.ProjectID, subject.Delegation.GrantID = grant.UserID, grant.ProjectID, grant.ID
		}
	}
	if g.oneIn(4) {
		subject.Restrictions = &iam.Restrictions{
			Targets:    pick(g, nil, iam.NewTargetSet(some(g, g.target))),
			Operations: pick(g, nil, some(g, g.permission)),
		}
	}
	return subject
}
