package cloud

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// Every domain is the same size, so a cloud's size is its number of domains.
const (
	projectsPerDomain = 100
	usersPerDomain    = 200
	groupsPerDomain   = 20
	grantsPerDomain   = 1000
	globalReaders     = 5
)

// Shape describes a cloud to generate.
type Shape struct {
	Domains int
	// Depth is the longest chain of projects. With Chains, every chain is that long.
	Depth  int
	Chains bool
	// MinGroups and MaxGroups bound the number of groups that a user is in.
	MinGroups, MaxGroups int
}

// The base shapes, of 10,000 and 100,000 grants.
var (
	Small  = Shape{Domains: 10, Depth: 5, MaxGroups: 20}
	Medium = Shape{Domains: 100, Depth: 5, MaxGroups: 20}
)

// Large returns s at ten times the size.
func (s Shape) Large() Shape {
	s.Domains *= 10
	return s
}

// Hard returns s with chains 20 deep and every user in a tenth of the groups: 200, for Medium.
func (s Shape) Hard() Shape {
	groups := s.Domains * groupsPerDomain / 10
	return Shape{Domains: s.Domains, Depth: 20, Chains: true, MinGroups: groups, MaxGroups: groups}
}

type generator struct {
	Cloud
	shape Shape
	rng   *rand.Rand
	// numbers has each domain's place in Domains.
	numbers map[*Target]int
}

// Generate returns the one cloud that has this shape and seed.
func Generate(shape Shape, seed uint64) *Cloud {
	g := generator{shape: shape, rng: rand.New(rand.NewPCG(seed, 0)), numbers: map[*Target]int{},
		System: &Target{Kind: System, ID: "all"}}
	for range shape.Domains {
		g.addDomain()
	}
	for i := range shape.Domains * groupsPerDomain {
		g.Groups = append(g.Groups, &Actor{Kind: Group, ID: g.newID(), Domain: g.Domains[i%shape.Domains]})
	}
	for i := range shape.Domains * usersPerDomain {
		g.Users = append(g.Users, &Actor{
			Kind: User, ID: g.newID(), Domain: g.Domains[i/usersPerDomain], Disabled: oneInHundred(i), Groups: g.pickGroups(),
		})
	}
	g.addGrants()
	return &g.Cloud
}

// oneInHundred picks early, so that even ten domains include a disabled one.
func oneInHundred(i int) bool { return i%100 == 9 }

func pick[T comparable](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func pickRole(rng *rand.Rand) Role { return pick(rng, []Role{Reader, Member, Manager, Admin}) }

func (g *generator) newID() string {
	return fmt.Sprintf("%016x%016x", g.rng.Uint64(), g.rng.Uint64())
}

func (g *generator) addDomain() {
	domain := g.System.addChild(Domain, g.newID())
	domain.Disabled = oneInHundred(len(g.Domains))
	g.numbers[domain], g.Domains = len(g.Domains), append(g.Domains, domain)

	// lastAt[n] is the newest target with n projects on its path.
	lastAt := []*Target{domain}
	for i := range projectsPerDomain {
		depth := g.rng.IntN(min(len(lastAt), g.shape.Depth))
		if g.shape.Chains {
			depth = i % g.shape.Depth
		}
		project := lastAt[depth].addChild(Project, g.newID())
		g.Projects = append(g.Projects, project)
		if depth+1 == len(lastAt) {
			lastAt = append(lastAt, nil)
		}
		lastAt[depth+1] = project
	}
}

// pickGroups draws from the whole cloud, favouring the first groups so that sizes are skewed.
func (g *generator) pickGroups() []*Actor {
	count := g.shape.MinGroups + g.rng.IntN(g.shape.MaxGroups-g.shape.MinGroups+1)
	groups := make([]*Actor, 0, count)
	for len(groups) < count {
		u := g.rng.Float64()
		if group := g.Groups[int(u*u*float64(len(g.Groups)))]; !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return groups
}

func (g *generator) addGrants() {
	for len(g.Grants) < globalReaders {
		g.addGrant(&Grant{Actor: pick(g.rng, g.Users), Role: Reader, Target: g.System, Reach: Subtree})
	}
	for len(g.Grants) < g.shape.Domains*grantsPerDomain {
		actors := g.Users
		if g.rng.IntN(100) >= 70 {
			actors = g.Groups
		}
		kind, reach := Project, Self
		switch percentile := g.rng.IntN(100); {
		case percentile >= 95:
			kind, reach = Domain, pick(g.rng, []Reach{Self, Below, Subtree})
		case percentile >= 85:
			reach = pick(g.rng, []Reach{Below, Subtree})
		}
		// A clash redraws only the actor and the target, which keeps the shares above.
		for added := false; !added; {
			actor := pick(g.rng, actors)
			added = g.addGrant(&Grant{Actor: actor, Role: pickRole(g.rng), Target: g.pickTarget(actor, kind), Reach: reach})
		}
	}
}

// pickTarget stays in the actor's own domain nine times in ten.
func (g *generator) pickTarget(actor *Actor, kind Kind) *Target {
	domain := g.numbers[actor.Domain]
	if g.rng.IntN(10) == 0 {
		domain = g.rng.IntN(len(g.Domains))
	}
	if kind == Domain {
		return g.Domains[domain]
	}
	return g.Projects[domain*projectsPerDomain+g.rng.IntN(projectsPerDomain)]
}
