// Package cloud generates seeded clouds, questions about them and the right answers.
// It shares no code with any system under test.
package cloud

import (
	"fmt"
	"slices"
)

// Role is a rung on a ladder where each role implies all those before it.
type Role uint8

// The roles, weakest first.
const (
	NoRole Role = iota
	Reader
	Member
	Manager
	Admin
)

func (r Role) String() string {
	return [...]string{"", "reader", "member", "manager", "admin"}[r]
}

// Verb is the last segment of the operations that need this role.
func (r Role) Verb() string {
	return [...]string{"", "list", "create", "update", "delete"}[r]
}

// Effective returns the sorted names of r and the roles that it implies.
func (r Role) Effective() []string {
	names := []string{}
	for role := Reader; role <= r; role++ {
		names = append(names, role.String())
	}
	slices.Sort(names)
	return names
}

// Operation is something that a user may ask to do.
type Operation struct {
	Resource int
	Needs    Role
}

var (
	services  = [...]string{"compute", "network", "volume", "image", "dns", "queue", "object", "metric", "secret", "cluster"}
	resources = [...]string{"instances", "quotas", "tags", "snapshots", "policies"}
)

const resourceCount = len(services) * len(resources)

func (o Operation) String() string {
	return fmt.Sprintf("%s:%s:%s", services[o.Resource/len(resources)], resources[o.Resource%len(resources)], o.Needs.Verb())
}

// Operations returns all 200 operations.
func Operations() []Operation {
	var all []Operation
	for resource := range resourceCount {
		for role := Reader; role <= Admin; role++ {
			all = append(all, Operation{resource, role})
		}
	}
	return all
}

// Kind is the level of a target.
type Kind string

// The kinds of target.
const (
	System  Kind = "system"
	Domain  Kind = "domain"
	Project Kind = "project"
)

// Target is a node of the tree that grants are made on.
type Target struct {
	Kind     Kind
	ID       string
	Disabled bool
	Parent   *Target // nil for the system

	children []*Target
	grants   []*Grant
}

// Domain returns the domain that holds t, which may be t itself, or nil for the system.
func (t *Target) Domain() *Target {
	for t != nil && t.Kind != Domain {
		t = t.Parent
	}
	return t
}

// Active reports whether t and everything above it are enabled.
func (t *Target) Active() bool {
	return t == nil || !t.Disabled && t.Parent.Active()
}

// ActorKind tells users from groups.
type ActorKind string

// The kinds of actor.
const (
	User  ActorKind = "user"
	Group ActorKind = "group"
)

// Actor is a user or a group.
type Actor struct {
	Kind     ActorKind
	ID       string
	Disabled bool
	Domain   *Target
	Groups   []*Actor

	grants []*Grant
}

// Active reports whether a and its domain are enabled.
func (a *Actor) Active() bool { return !a.Disabled && a.Domain.Active() }

// Reach says which targets a grant covers.
type Reach string

// The reaches.
const (
	Self    Reach = "self"
	Below   Reach = "below"
	Subtree Reach = "subtree"
)

// CoversSelf reports whether a grant counts on its own target.
func (r Reach) CoversSelf() bool { return r != Below }

// CoversBelow reports whether a grant counts on everything below its target.
func (r Reach) CoversBelow() bool { return r != Self }

// Grant gives an actor a role on a target.
type Grant struct {
	Actor  *Actor
	Role   Role
	Target *Target
	Reach  Reach
}

// Cloud is a whole state. An actor has at most one grant on any one target.
type Cloud struct {
	System   *Target
	Domains  []*Target
	Projects []*Target
	Users    []*Actor
	Groups   []*Actor
	Grants   []*Grant
}

func (t *Target) addChild(kind Kind, id string) *Target {
	child := &Target{Kind: kind, ID: id, Parent: t}
	t.children = append(t.children, child)
	return child
}

// AbsentGrants returns up to count distinct grants that the cloud lacks, spread evenly over
// its users and projects.
func (c *Cloud) AbsentGrants(count int) []*Grant {
	grants := make([]*Grant, 0, count)
	for shift := range c.Projects {
		for i, user := range c.Users {
			if len(grants) == count {
				return grants
			}
			if project := c.Projects[(i+shift)%len(c.Projects)]; !user.hasGrantOn(project) {
				grants = append(grants, &Grant{Actor: user, Role: Member, Target: project, Reach: Self})
			}
		}
	}
	return grants
}

func (a *Actor) hasGrantOn(target *Target) bool {
	return slices.ContainsFunc(a.grants, func(held *Grant) bool { return held.Target == target })
}

// addGrant adds g, unless its actor already has a grant on its target.
func (c *Cloud) addGrant(g *Grant) bool {
	if g.Actor.hasGrantOn(g.Target) {
		return false
	}
	c.Grants = append(c.Grants, g)
	g.Actor.grants = append(g.Actor.grants, g)
	g.Target.grants = append(g.Target.grants, g)
	return true
}
