package decide

import (
	"slices"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Reason says why an operation is denied.
type Reason string

// The reasons for a denial.
const (
	CredentialInvalid Reason = "credential_invalid"
	UnknownOperation  Reason = "unknown_operation"
	NoGrant           Reason = "no_grant"
	OutsideDelegation Reason = "outside_delegation"
	Restricted        Reason = "restricted"
)

// Decision is the answer for one operation. The zero value denies.
type Decision struct {
	Reason Reason
	// Right and On describe a grant that allows the operation, if one does.
	Right *Right
	On    iam.Target
}

// Allowed reports whether the operation is allowed.
func (d Decision) Allowed() bool { return d.Right != nil }

// Via names the grant that allows the operation.
func (d Decision) Via() string {
	if role := d.Right.Role; role != nil {
		return "role:" + role.Name + "@" + d.On.String()
	}
	return "permission:" + d.Right.Permission.String() + "@" + d.On.String()
}

// Evaluator answers the questions of one request. It remembers what it has
// worked out about each target; Begin binds it to one subject and chain and
// forgets the rest, so the memo's key is (subject, chain, target) and no answer
// outlives its request. It is not safe for concurrent use, and may be reused
// to save allocations.
type Evaluator struct {
	graph   Graph
	policy  *Policy
	subject Subject
	now     iam.Instant
	bounds  iam.TargetSet

	barred    Reason // why the subject is denied everything
	actors    Actors
	delegated map[*Role]bool
	limits    limits

	memo   Memo[Standing]
	visits []visit
	held   []held

	// Scratch space, and the last operation looked up: pages repeat theirs.
	nodes       []Node
	standings   []Standing
	memberships []Membership
	grants      []Grant
	names       []string
	lastName    string
	lastOp      *operation
}

// Standing is the subject's position at one target.
type Standing int32

// nowhere is the Standing at a target that does not exist, and none is the
// empty list of held grants. Each is the first, blank entry of its slice.
const (
	nowhere Standing = 0
	none    int32    = 0
)

// visit is what is known of one node and everything above it.
type visit struct {
	node     Node
	target   iam.Target
	parent   Standing
	enabled  bool // it and all above it
	inBounds bool
	unmet    unmet
	// Lists of held grants: those that count here, and those that count below.
	here, below       int32
	hasHere, hasBelow bool
}

// held is one of the subject's grants, linked to those that it adds to. Every
// target that has no grant of its own shares the list of the place above, and
// with it the answers remembered there.
type held struct {
	right *Right
	on    Standing
	outer int32

	asked    *operation
	allowing int32
	roles    []string
	hasRoles bool
}

// Begin starts a request. bounds is the caller's range; see InBounds.
func (e *Evaluator) Begin(g Graph, subject Subject, bounds iam.TargetSet, now iam.Instant) {
	e.graph, e.policy, e.subject, e.bounds, e.now = g, g.Policy(), subject, bounds, now
	e.visits = append(e.visits[:0], visit{inBounds: bounds[iam.System], hasHere: true})
	e.held = append(e.held[:0], held{hasRoles: true})
	e.names, e.lastName, e.lastOp, e.delegated = e.names[:0], "", nil, nil
	e.limits.reset(&e.subject)
	e.barred = e.admit()
	if subject.Delegation != nil && e.barred == "" {
		e.delegated = e.delegatedRoles(subject.Delegation)
	}
}

// Locate returns the standing at each target. The slice is valid until the next call.
func (e *Evaluator) Locate(targets ...iam.Target) []Standing {
	if e.standings = e.standings[:0]; len(e.visits) == 1 {
		e.memo.Reset(15 + 2*len(targets))
	}
	// A block's grants are gathered while Find has left them in the CPU's cache.
	for block := range slices.Chunk(targets, Block) {
		e.nodes = e.graph.Find(e.nodes[:0], block, &e.actors)
		for _, node := range e.nodes {
			s := nowhere
			if node != Missing {
				s = e.visit(node)
			}
			if v := &e.visits[s]; !v.hasHere && e.shut(s) == "" {
				v.here, v.hasHere = e.collect(s, iam.Self), true
			}
			e.standings = append(e.standings, s)
		}
	}
	return e.standings
}

// InBounds reports whether s lies within the caller's range. A target that
// does not exist lies only within the whole system.
func (e *Evaluator) InBounds(s Standing) bool { return e.visits[s].inBounds }

func (e *Evaluator) visit(node Node) Standing {
	if s := e.memo.Get(node); s != nowhere {
		return s
	}
	place := e.graph.Place(node)
	parent, enabled, inBounds, unmet := nowhere, place.Enabled, false, e.limits.allUnmet()
	if place.Target.Kind != iam.SystemTarget {
		parent = e.visit(place.Parent)
		above := &e.visits[parent]
		enabled, inBounds, unmet = enabled && above.enabled, above.inBounds, above.unmet
	}
	s := Standing(len(e.visits))
	e.visits = append(e.visits, visit{}) // filled in place, which is faster than a copy
	v := &e.visits[s]
	v.node, v.target, v.parent, v.enabled = node, place.Target, parent, enabled
	v.inBounds, v.unmet = inBounds || e.bounds[place.Target], e.limits.at(place.Target, unmet)
	e.memo.Put(node, s)
	return s
}

// heldBelow returns the grants that count everywhere below s.
func (e *Evaluator) heldBelow(s Standing) int32 {
	v := &e.visits[s]
	if !v.hasBelow && s != nowhere {
		v.below, v.hasBelow = e.collect(s, iam.Below), true
	}
	return v.below
}

// collect adds the subject's live grants on s to those inherited from above.
func (e *Evaluator) collect(s Standing, side iam.Reach) int32 {
	list := e.heldBelow(e.visits[s].parent)
	e.grants = e.graph.Grants(e.grants[:0], e.visits[s].node, side, &e.actors)
	for _, g := range e.grants {
		if !g.ExpiresAt.Lapsed(e.now) {
			e.held = append(e.held, held{right: g.Right, on: s, outer: list})
			list = int32(len(e.held) - 1)
		}
	}
	return list
}

// shut returns why the subject can do nothing at all at s, or "".
func (e *Evaluator) shut(s Standing) Reason {
	v, d := &e.visits[s], e.subject.Delegation
	switch {
	case e.barred != "":
		return e.barred
	case !v.enabled:
		return NoGrant
	case v.unmet != 0 || e.limits.only.Kind != 0 && v.target != e.limits.only:
		return Restricted
	case d != nil && (v.target != iam.Target{Kind: iam.ProjectTarget, ID: d.ProjectID} || e.delegated == nil):
		return OutsideDelegation
	}
	return ""
}

// Likeness returns a small number that standings share only if every decision,
// and the roles, are the same at them. Where it returns false, nothing is known.
func (e *Evaluator) Likeness(s Standing) (int, bool) { return int(e.visits[s].here), e.shut(s) == "" }

// Decide answers for one operation, by its name or an alias.
func (e *Evaluator) Decide(s Standing, name string) Decision {
	if name != e.lastName {
		e.lastName, e.lastOp = name, e.policy.byName[name]
	}
	op := e.lastOp
	if op == nil && e.barred != CredentialInvalid {
		return Decision{Reason: UnknownOperation}
	}
	if reason := e.shut(s); reason != "" {
		return Decision{Reason: reason}
	}
	if !e.limits.admit(e.policy, op) {
		return Decision{Reason: Restricted}
	}
	list := e.visits[s].here
	by := e.allowing(list, op)
	if by == none {
		return Decision{Reason: NoGrant}
	}
	if e.delegated != nil {
		if by = e.allowingDelegate(list, op); by == none {
			return Decision{Reason: OutsideDelegation}
		}
	}
	return Decision{Right: e.held[by].right, On: e.visits[e.held[by].on].target}
}

// allowing finds the outermost grant in list that permits op. Asking the outer
// ones first is the short-circuit for pages: once a system or domain grant has
// answered, every item below it reuses that answer, while an item elsewhere
// has another list and is decided on its own.
func (e *Evaluator) allowing(list int32, op *operation) int32 {
	h := &e.held[list]
	if list != none && h.asked != op {
		h.asked, h.allowing = op, e.allowing(h.outer, op)
		if h.allowing == none && h.right.permits(op) {
			h.allowing = list
		}
	}
	return h.allowing
}

func (r *Right) permits(op *operation) bool {
	if r.Role != nil {
		return r.Role.has(op)
	}
	return op.permittedBy(r.Permission)
}

// allowingDelegate finds a grant in list that permits op through a delegated role.
func (e *Evaluator) allowingDelegate(list int32, op *operation) int32 {
	for ; list != none; list = e.held[list].outer {
		role := e.held[list].right.Role
		if role != nil && slices.ContainsFunc(role.closure().roles, func(r *Role) bool {
			return e.delegated[r] && r.has(op)
		}) {
			break
		}
	}
	return list
}

// Roles returns the sorted names of the subject's effective roles at s. The
// slice is shared, and valid until the next Begin.
func (e *Evaluator) Roles(s Standing) []string {
	if e.shut(s) != "" || e.limits.onOperations() {
		return nil
	}
	list := e.visits[s].here
	h := &e.held[list]
	if !h.hasRoles {
		h.roles, h.hasRoles = e.roleNames(list), true
	}
	return h.roles
}

// Holds reports whether a grant gives an undelegated subject a role at s, or one that implies it.
func (e *Evaluator) Holds(s Standing, roleID string) bool {
	named := e.policy.named(roleID)
	wanted := func(r *Role) bool { return r == named[0] || r == named[1] }
	for list := e.visits[s].here; list != none; list = e.held[list].outer {
		if role := e.held[list].right.Role; role != nil && slices.ContainsFunc(role.closure().roles, wanted) {
			return true
		}
	}
	return false
}

func (e *Evaluator) roleNames(list int32) []string {
	start, sources := len(e.names), 0
	for ; list != none; list = e.held[list].outer {
		role := e.held[list].right.Role
		switch {
		case role == nil:
		case e.delegated == nil:
			e.names = append(e.names, role.closure().names...)
			sources++
		default:
			for _, r := range role.closure().roles {
				if e.delegated[r] && r.DomainID == "" {
					e.names = append(e.names, r.Name)
					sources++
				}
			}
		}
	}
	names := e.names[start:]
	if sources > 1 {
		slices.Sort(names)
		names = slices.Compact(names)
		e.names = e.names[:start+len(names)]
	}
	return names
}
