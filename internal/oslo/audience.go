package oslo

import (
	"regexp"
	"slices"
	"strings"
)

// rank orders OpenStack's personas. Each holds the roles of those before it.
type rank uint8

const (
	anyone rank = iota
	reader
	member
	manager
	admin
)

var (
	ranks       = map[string]rank{"reader": reader, "member": member, "manager": manager, "admin": admin}
	placeholder = regexp.MustCompile(`^%\([\w.:-]+\)s$`)
	onSystem    = condition{kind: "system_scope", match: "all"}
)

// demand is a way, sorted into what a grant can stand for and what it cannot.
type demand struct {
	way  way
	rank rank
	// roles are the conditions that make the rank.
	roles []condition
	// projects are the placeholders that must name the user's project.
	projects []string
	system   bool
	// others are the conditions on anything else, such as the user or the resource.
	others []condition
}

func demandOf(w way) demand {
	d := demand{way: w}
	for _, c := range w {
		needs := c.rank()
		switch {
		case needs != anyone:
			d.rank, d.roles = max(d.rank, needs), append(d.roles, c)
		case c == onSystem:
			d.system = true
		case c.namesProject():
			d.projects = append(d.projects, c.match)
		case c.negated && c.kind == "None" && slices.Contains(w, condition{kind: "project_id", match: c.match}):
			// A grant is on a project that exists.
		default:
			d.others = append(d.others, c)
		}
	}
	return d
}

func (c condition) rank() rank {
	switch {
	case c.negated:
	case c.kind == "role":
		return ranks[strings.ToLower(c.match)]
	case c.kind == "is_admin" && (c.match == "True" || c.match == "1"):
		return admin
	}
	return anyone
}

func (c condition) namesProject() bool {
	return !c.negated && (c.kind == "project_id" || c.kind == "tenant_id") && placeholder.MatchString(c.match)
}

// audience returns the least rank at which a role on a resource's project is
// enough, whatever the resource and whoever the user. Above member it returns
// admin, as it does where no such role is enough: a wildcard knows nothing of
// scopes or owners, so only such a rule may be left to one.
func audience(demands []demand, scopes []string) rank {
	least := admin
	for _, d := range demands {
		if d.rank <= member && !d.system && len(d.others) == 0 && (len(scopes) == 0 || slices.Contains(scopes, "project")) {
			least = min(least, d.rank)
		}
	}
	return least
}
