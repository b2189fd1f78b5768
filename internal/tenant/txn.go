package tenant

import (
	"cmp"
	"context"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// txn is one attempt at a write. All that it reads is among the write's conditions.
type txn struct {
	state
	by    *Principal
	graph decide.Graph
	// e is bound to by's credential.
	e   *decide.Evaluator
	now iam.Instant
	// in is the active workspace as it stands now, for an operation that needs one.
	in      *iam.Domain
	changes []iam.Change
}

func (t *txn) put(record iam.Record) { t.changes = append(t.changes, iam.Change{Record: record}) }

func (t *txn) remove(record iam.Record) {
	t.changes = append(t.changes, iam.Change{Record: record, Delete: true})
}

// seat gives a seat one role, or none, in place of any that it has.
func (t *txn) seat(seat schema.Seat, role iam.WorkspaceRole) {
	for _, r := range iam.WorkspaceRoles {
		t.changes = append(t.changes, iam.Change{Record: seat.Grant(r), Delete: r != role})
	}
}

// found makes a workspace with its first member, who owns it if they are an admin.
func (t *txn) found(seat schema.Seat, name string, role iam.WorkspaceRole) *iam.Workspace {
	t.in = &iam.Domain{ID: seat.Workspace, Name: name, Workspace: &iam.Workspace{CreatedAt: t.now}}
	if role == iam.Admin {
		t.in.Workspace.Owner = seat.User
	}
	t.put(t.in)
	t.put(seat.Grant(role))
	return t.in.Workspace
}

// write commits what plan asks for, if by still has the authority that it was found to have.
func (s *Service) write(ctx context.Context, by *Principal, plan func(*txn) error) error {
	return s.commit(ctx, by, func(t *txn) (err error) {
		switch {
		case !by.peer.ID.IsZero():
			_, err = s.Guard.Authorize(t, by.peer, by.needs)
		case by.Via == ViaOperator:
		case !t.e.Live():
			err = authority.ErrEnded
		case by.needs != iam.Pattern{}:
			if t.in, err = t.workspace(by.Workspace.ID); err == nil && (t.in == nil || t.in.Tenant() != by.Workspace.Tenant()) {
				err = problem.Newf(problem.StaleWorkspace, "the workspace %q has just been deleted", by.Workspace.ID)
			}
			err = cmp.Or(err, by.permit(t.e, by.needs))
		}
		if err != nil {
			return err
		}
		return plan(t)
	})
}

// commit is write for a plan that settles its own authority.
func (s *Service) commit(ctx context.Context, by *Principal, plan func(*txn) error) error {
	var t *txn
	written, err := s.Records.Write(ctx, by.peer.ID.String(), false, func(r store.Reader) (string, *apply.Batch, error) {
		graph, err := s.Source.Read(r)
		if err != nil {
			return "", nil, err
		}
		t = &txn{state: state{r}, by: by, graph: graph, now: iam.Now()}
		err = authority.Evaluate(graph, by.credential.Subject, func(e *decide.Evaluator) error {
			t.e = e
			return plan(t)
		})
		if err = cmp.Or(graph.Err(), err); err != nil || t.changes == nil {
			return "", nil, err
		}
		batch := apply.BatchOf(t.changes...)
		batch.ActorKey = by.KeyID()
		return by.Subject, batch, nil
	})
	if err == nil && t.changes != nil {
		by.Version = written.Version
	}
	return err
}
