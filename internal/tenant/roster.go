package tenant

import (
	"cmp"
	"slices"
	"sync"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// roster is every workspace and who is in it, in memory, since each request
// asks. Like the index it follows the log, so it holds a write before anyone
// who waits for that write wakes. Writes plan on the store, never on this.
type roster struct {
	store *store.Store

	mu sync.RWMutex
	rosterTables
}

type rosterTables struct {
	workspaces map[string]*iam.Domain
	// grants has each user's that count toward a seat, in order of workspace.
	grants map[string][]seatGrant
}

type seatGrant struct {
	workspace string
	role      iam.WorkspaceRole
}

// follow is the node's apply hook.
func (r *roster) follow(update store.Update) error {
	if update.Reload {
		return r.load()
	}
	// Requests wait only for the part of a large write that concerns them.
	var ours []store.Op
	for _, ops := range update.Writes {
		for op := range ops.All() {
			if _, role := schema.SeatOf(op.Key); role != "" || schema.KindOf(op.Key) == iam.KindDomain {
				ours = append(ours, op)
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, op := range ours {
		if err := r.apply(op); err != nil {
			return err
		}
	}
	return nil
}

func (r *roster) load() error {
	tables := rosterTables{make(map[string]*iam.Domain), make(map[string][]seatGrant)}
	err := r.store.Read(func(snap *store.Snapshot) error {
		for _, span := range []store.Range{schema.OfKind(iam.KindDomain), schema.DomainGrants} {
			for key, value := range snap.Scan(span) {
				if err := tables.apply(store.Op{Key: key, Value: value}); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.rosterTables = tables
	}
	return err
}

func (t rosterTables) apply(op store.Op) error {
	if seat, role := schema.SeatOf(op.Key); role != "" {
		t.seat(seat.User, seatGrant{seat.Workspace, role}, !op.Delete && schema.Seats(op.Value))
		return nil
	}
	if schema.KindOf(op.Key) != iam.KindDomain {
		return nil
	}
	if delete(t.workspaces, op.Key[1:]); op.Delete {
		return nil
	}
	d, err := schema.DecodeAs[*iam.Domain](op.Key, op.Value)
	if err == nil && d.Workspace != nil {
		t.workspaces[d.ID] = d
	}
	return err
}

func (t rosterTables) seat(user string, grant seatGrant, counts bool) {
	held := t.grants[user]
	i, found := slices.BinarySearchFunc(held, grant, func(x, y seatGrant) int {
		return cmp.Or(cmp.Compare(x.workspace, y.workspace), cmp.Compare(x.role, y.role))
	})
	switch {
	case counts == found:
	case counts:
		t.grants[user] = slices.Insert(held, i, grant)
	case len(held) == 1:
		delete(t.grants, user)
	default:
		t.grants[user] = slices.Delete(held, i, i+1)
	}
}

// memberships returns an enabled user's, in order of id. Their domains are shared, and must not be changed.
func (r *roster) memberships(user string) (all []membership) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, grant := range r.grants[user] {
		switch d, last := r.workspaces[grant.workspace], len(all)-1; {
		case d == nil:
		case last >= 0 && all[last].Domain == d:
			all[last].role = all[last].role.Or(grant.role)
		default:
			all = append(all, membership{d, grant.role})
		}
	}
	return all
}
