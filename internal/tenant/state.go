package tenant

import (
	"iter"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// state is the records at one version, read as workspaces.
type state struct{ store.Reader }

// read calls use on the present records.
func (s *Service) read(use func(state) error) error {
	return s.Records.Node.Store().Read(func(snap *store.Snapshot) error { return use(state{snap}) })
}

func (st state) value(key string) string {
	value, _ := st.Get(key)
	return value
}

func (st state) has(record iam.Record) bool { return st.value(schema.Key(record)) != "" }

// workspace returns the workspace with an id, or nil if that is no domain or some other.
func (st state) workspace(id string) (*iam.Domain, error) {
	d, err := schema.Get(st, &iam.Domain{ID: id})
	if d == nil || d.Workspace == nil {
		return nil, err
	}
	return d, err
}

// unused reports whether a new workspace can have an id.
func (st state) unused(id string) bool {
	return !st.has(&iam.Domain{ID: id}) && !st.has(&iam.RetiredWorkspace{ID: id})
}

// membership is a user's role in a workspace.
type membership struct {
	*iam.Domain
	role iam.WorkspaceRole
}

// membership returns that of an enabled user's seat. Its Domain is nil if the seat is none.
func (st state) membership(seat schema.Seat) (m membership, err error) {
	if iam.CheckWorkspaceID(seat.Workspace) == nil {
		if m.role = seat.Role(st.value); m.role != "" {
			m.Domain, err = st.workspace(seat.Workspace)
		}
	}
	return m, err
}

// seats yields once each seat that one of the grants under keys is of.
func seats(keys iter.Seq[string]) iter.Seq[schema.Seat] {
	return func(yield func(schema.Seat) bool) {
		var last schema.Seat
		for key := range keys {
			if seat, role := schema.SeatOf(key); role != "" && seat != last {
				if last = seat; !yield(seat) {
					return
				}
			}
		}
	}
}

// memberships yields an enabled user's, in order of id, after that of one workspace.
func (st state) memberships(user, after string) iter.Seq2[membership, error] {
	span := schema.DomainGrants
	span.Start = schema.GrantsOn(domain(after)).End
	return func(yield func(membership, error) bool) {
		for seat := range seats(schema.Referrers(st, schema.Key(&iam.User{ID: user}), span)) {
			if m, err := st.membership(seat); (m.Domain != nil || err != nil) && !yield(m, err) {
				return
			}
		}
	}
}

// visible yields the memberships that a credential reaches. e is bound to it.
func (st state) visible(e *decide.Evaluator, by *Principal, after string) iter.Seq2[membership, error] {
	all := st.memberships(by.Subject, after)
	if len(by.keys) > 0 {
		all = func(yield func(membership, error) bool) {
			if id := by.keys[0].WorkspaceID; id > after {
				if m, err := st.membership(schema.Seat{Workspace: id, User: by.Subject}); m.Domain != nil || err != nil {
					yield(m, err)
				}
			}
		}
	}
	return func(yield func(membership, error) bool) {
		for m, err := range all {
			if (err != nil || by.reaches(e, m.ID)) && !yield(m, err) {
				return
			}
		}
	}
}

// reaches reports whether the credential is good in a workspace. e is bound to it.
func (p *Principal) reaches(e *decide.Evaluator, workspace string) bool {
	return !p.credential.Narrowed() || p.credential.Delegation == nil && e.Within(e.Locate(domain(workspace))[0])
}

// choose sets the active workspace: the one selected, else the one that the
// credential names, else the one joined first, which a new one never displaces.
func (st state) choose(e *decide.Evaluator, by *Principal, selected string) error {
	var active membership
	for _, id := range [...]string{selected, by.claimed} {
		if id != "" && active.Domain == nil && by.reaches(e, id) {
			var err error
			if active, err = st.membership(schema.Seat{Workspace: id, User: by.Subject}); err != nil {
				return err
			}
		}
	}
	if active.Domain == nil {
		by.guessed = by.claimed != ""
		for m, err := range st.visible(e, by, "") {
			if err != nil {
				return err
			}
			by.guessed = by.guessed || active.Domain != nil
			if active.Domain == nil || st.addedAt(schema.Seat{Workspace: m.ID, User: by.Subject}) < st.addedAt(schema.Seat{Workspace: active.ID, User: by.Subject}) {
				active = m
			}
		}
	}
	if active.Domain != nil {
		by.Workspace, by.member, by.Role = active.Domain, active.role, active.role.AtMost(by.ceiling())
	}
	by.Stale = selected != "" && selected != by.WorkspaceID()
	return nil
}

// addedAt returns when a member joined, or zero if that is not known.
func (st state) addedAt(seat schema.Seat) iam.Instant {
	if tenure, _ := schema.Get(st, seat.Tenure()); tenure != nil {
		return tenure.AddedAt
	}
	return 0
}

// memberRole returns the role of someone in the member list, or none. The user of a workspace key is not in it.
func (st state) memberRole(seat schema.Seat) (iam.WorkspaceRole, error) {
	if iam.IsKeyUser(seat.User) || iam.CheckID(seat.User) != nil {
		return "", nil
	}
	user, err := schema.Get(st, &iam.User{ID: seat.User})
	if user == nil || user.Disabled {
		return "", err
	}
	return seat.Role(st.value), err
}

// admins yields the seats in a workspace, among the grants in span, that have a grant of the admin role.
func (st state) admins(span store.Range) iter.Seq[schema.Seat] {
	return seats(schema.Referrers(st, schema.Key(iam.Admin.Record()), span))
}

// roomFor refuses a user who is in as many workspaces as one may be.
func (st state) roomFor(user string, limit int) error {
	if atLeast(limit, seats(schema.Referrers(st, schema.Key(&iam.User{ID: user}), schema.DomainGrants))) {
		return problem.Newf(problem.LimitReached, "you are in %d workspaces, which is the limit: leave or delete one", limit)
	}
	return nil
}

func atLeast[T any](n int, items iter.Seq[T]) bool {
	for range items {
		if n--; n <= 0 {
			return true
		}
	}
	return false
}
