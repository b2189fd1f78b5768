package cloud

import (
	"iter"
	"math/rand/v2"
	"slices"
)

// Question is one user asking for one operation on distinct targets.
type Question struct {
	User      *Actor
	Operation Operation
	Checks    []Check
}

// Check is a target, with the user's strongest role there according to the oracle.
type Check struct {
	Target *Target
	Role   Role
}

// Allowed returns the right answer to each check, in order.
func (q Question) Allowed() []bool {
	allowed := make([]bool, len(q.Checks))
	for i, check := range q.Checks {
		allowed[i] = check.Role >= q.Operation.Needs
	}
	return allowed
}

// AllowedShare returns the fraction of all decisions that are allowed.
func AllowedShare(questions []Question) float64 {
	var allowed, total int
	for _, q := range questions {
		allowed += countAllowed(q.Checks, q.Operation.Needs)
		total += len(q.Checks)
	}
	return float64(allowed) / float64(total)
}

// maxAsked is the most users that have tokens at one time.
const maxAsked = 200_000

// Asked returns the users that questions are about: all, or maxAsked spread evenly over them.
func (c *Cloud) Asked() []*Actor {
	stride := (len(c.Users) + maxAsked - 1) / maxAsked
	asked := make([]*Actor, len(c.Users)/stride)
	for i := range asked {
		asked[i] = c.Users[i*stride+i%stride]
	}
	return asked
}

// Questions returns count questions of size targets each. No user is asked about twice
// before all in Asked have been asked about once. As near to half of the decisions are allowed as
// the users' grants permit, and the denied targets lie beside the user's grants where
// enough do.
func (c *Cloud) Questions(count, size int, seed uint64) []Question {
	rng := rand.New(rand.NewPCG(seed, uint64(size)))
	asked := c.Asked()
	users := rng.Perm(len(asked))
	questions := make([]Question, count)
	allowed := 0
	for i := range questions {
		// Users with many grants make up for those with few, but a batch always stays a mixture.
		wanted := min(max((i+1)*size/2-allowed, size/4), size-size/4)
		q := c.question(rng, asked[users[i%len(users)]], size, wanted)
		allowed += countAllowed(q.Checks, q.Operation.Needs)
		questions[i] = q
	}
	shuffle(rng, questions)
	return questions
}

// question tries to make exactly wanted of its size checks allowed.
func (c *Cloud) question(rng *rand.Rand, user *Actor, size, wanted int) Question {
	needs := pickRole(rng)
	var candidates []Check
	seen := map[*Target]bool{}
	allowed := 0
	consider := func(target *Target) {
		if seen[target] {
			return
		}
		seen[target] = true
		check := Check{target, user.RoleOn(target)}
		candidates = append(candidates, check)
		if check.Role >= needs {
			allowed++
		}
	}
	enoughDenied := func() bool { return len(candidates)-allowed >= size-min(allowed, wanted) }

	for target := range nearGrants(rng, user) {
		if consider(target); allowed >= wanted && enoughDenied() {
			break
		}
	}
	for allowed < wanted && needs > Reader {
		needs--
		allowed = countAllowed(candidates, needs)
	}
	for i, start := 0, rng.IntN(len(c.Projects)); i < len(c.Projects) && !enoughDenied(); i++ {
		consider(c.Projects[(start+i)%len(c.Projects)])
	}

	takeDenied := min(size-min(allowed, wanted), len(candidates)-allowed)
	takeAllowed := size - takeDenied
	checks := make([]Check, 0, size)
	for _, check := range candidates {
		left := &takeDenied
		if check.Role >= needs {
			left = &takeAllowed
		}
		if *left > 0 {
			*left--
			checks = append(checks, check)
		}
	}
	shuffle(rng, checks)
	return Question{User: user, Operation: Operation{rng.IntN(resourceCount), needs}, Checks: checks}
}

// nearGrants yields, grant by grant in random order, what each of the user's grants covers
// and what it just misses. It may repeat a target.
func nearGrants(rng *rand.Rand, user *Actor) iter.Seq[*Target] {
	grants := slices.Clone(user.grants)
	for _, group := range user.Groups {
		grants = append(grants, group.grants...)
	}
	shuffle(rng, grants)
	return func(yield func(*Target) bool) {
		for _, g := range grants {
			near := appendSubtree(nil, g.Target)
			if g.Target.Kind == Project {
				near = append(append(near, g.Target.Parent), g.Target.Parent.children...)
			}
			shuffle(rng, near)
			for _, target := range near {
				if !yield(target) {
					return
				}
			}
		}
	}
}

func appendSubtree(to []*Target, root *Target) []*Target {
	to = append(to, root)
	for _, child := range root.children {
		to = appendSubtree(to, child)
	}
	return to
}

func countAllowed(checks []Check, needs Role) int {
	n := 0
	for _, check := range checks {
		if check.Role >= needs {
			n++
		}
	}
	return n
}

func shuffle[T Question | Check | *Grant | *Target](rng *rand.Rand, s []T) {
	rng.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}
