package system

import (
	"slices"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
)

// object names a user, a group or a target in the peers' models.
type object struct{ kind, id string }

func (o object) String() string { return o.kind + ":" + o.id }

func targetObject(t *cloud.Target) object { return object{string(t.Kind), t.ID} }

func actorObject(a *cloud.Actor) object { return object{string(a.Kind), a.ID} }

// tuple is a relationship in the peers' flat models.
type tuple struct {
	resource object
	relation string
	subject  object
}

const memberRelation = "member"

// toMembers reports whether the subject stands for a group's members.
func (t tuple) toMembers() bool { return t.subject.kind == string(cloud.Group) }

// flatten returns the cloud as tuples, with every implied role stored. The models cannot
// disable anything, so what is disabled is left out, which gives the same answers.
func flatten(c *cloud.Cloud) []tuple {
	var tuples []tuple
	for _, target := range slices.Concat(c.Domains, c.Projects) {
		if target.Active() {
			tuples = append(tuples, tuple{targetObject(target), "parent", targetObject(target.Parent)})
		}
	}
	for _, user := range c.Users {
		if !user.Active() {
			continue
		}
		for _, group := range user.Groups {
			tuples = append(tuples, tuple{actorObject(group), memberRelation, actorObject(user)})
		}
	}
	for _, g := range c.Grants {
		if !g.Target.Active() || g.Actor.Kind == cloud.User && !g.Actor.Active() {
			continue
		}
		for _, role := range g.Role.Effective() {
			if g.Reach.CoversSelf() {
				tuples = append(tuples, tuple{targetObject(g.Target), role + "_self", actorObject(g.Actor)})
			}
			if g.Reach.CoversBelow() {
				tuples = append(tuples, tuple{targetObject(g.Target), role + "_below", actorObject(g.Actor)})
			}
		}
	}
	return tuples
}
