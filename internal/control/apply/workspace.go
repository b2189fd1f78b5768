package apply

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// workspaceIn returns the domain with a stored value if that is a workspace, or nil.
func (p *planner) workspaceIn(key, value string) *iam.Domain {
	if d := p.decode[*iam.Domain](key, value); d != nil && d.Workspace != nil {
		return d
	}
	return nil
}

// workspace returns the workspace with an id as the batch would leave it, or nil.
func (p *planner) workspace(id string) *iam.Domain {
	key := schema.Key(&iam.Domain{ID: id})
	return p.workspaceIn(key, p.after(key))
}

// stampWorkspaces holds each domain to its origin, dates new workspaces, and
// retires the ids of deleted ones.
func (p *planner) stampWorkspaces() {
	domains := p.ofKind(iam.KindDomain)
	for i := range domains {
		c := &domains[i]
		old, next := p.workspaceIn(c.key, c.before), p.workspaceIn(c.key, c.after)
		var err error
		switch {
		case old == nil && next == nil:
		case c.after == "":
			retired := &iam.RetiredWorkspace{ID: old.ID, RetiredAt: p.now}
			if key := schema.Key(retired); p.find(key) == nil {
				p.imply(key).after = p.encode(retired)
			}
		case next == nil:
			err = errors.New(`is a tenant's workspace, so its record needs "workspace", as corbel export prints it`)
		case old == nil && c.before != "":
			err = errors.New("is no workspace, and cannot become one")
		case next.Workspace.CreatedAt == 0:
			if next.Workspace.CreatedAt = p.now; old != nil {
				next.Workspace.CreatedAt = old.Workspace.CreatedAt
			}
			c.after = p.encode(next)
		case old != nil && old.Workspace.CreatedAt != next.Workspace.CreatedAt:
			err = errors.New("has another created_at: this record is of a different workspace with the same id")
		}
		if err != nil {
			p.faults.add(c.at, fmt.Errorf("%s %w", schema.Describe(c.key), err))
		}
	}
}

// checkWorkspaces keeps retired ids unused, and ownership among the members.
func (p *planner) checkWorkspaces() {
	for _, c := range p.ofKind(iam.KindDomain) {
		id := c.key[1:]
		if c.after != "" && c.before == "" && p.after(schema.Key(&iam.RetiredWorkspace{ID: id})) != "" {
			p.faults.add(c.at, fmt.Errorf("%s has the id of a deleted workspace: delete its retired_workspace record to use the id again", schema.Describe(c.key)))
		}
		if !c.effective() {
			continue
		}
		// An export names a workspace key as the owner, although it holds no keys.
		if next := p.workspaceIn(c.key, c.after); next != nil && next.Workspace.Owner != "" && !iam.IsKeyUser(next.Workspace.Owner) &&
			(schema.Seat{Workspace: id, User: next.Workspace.Owner}).Role(p.after) == "" {
			p.faults.add(c.at, fmt.Errorf("%s: the owner %q is not a member", schema.Describe(c.key), next.Workspace.Owner))
		}
	}
	for _, c := range p.ofKind(iam.KindRetiredWorkspace) {
		if key := schema.Key(&iam.Domain{ID: c.key[1:]}); c.after != "" && p.before(key) != "" && p.after(key) != "" {
			p.faults.add(c.at, fmt.Errorf("%s: a domain has that id", schema.Describe(c.key)))
		}
	}
}

// sweeps returns the operations that have the content of deleted workspaces erased.
func (p *planner) sweeps() (ops []store.Op) {
	for _, c := range p.ofKind(iam.KindDomain) {
		if c.after != "" {
			continue
		}
		if old := p.workspaceIn(c.key, c.before); old != nil {
			ops = append(ops, store.Op{Key: schema.SweepPrefix + old.Tenant()})
		}
	}
	slices.SortFunc(ops, func(x, y store.Op) int { return strings.Compare(x.Key, y.Key) })
	return ops
}
