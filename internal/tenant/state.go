package tenant

import (
	"cmp"
	"iter"
	"slices"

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

// visible returns the memberships that a credential reaches, in order of id. e is bound to it.
func (s *Service) visible(e *decide.Evaluator, by *Principal) []membership {
	return slices.DeleteFunc(s.roster.memberships(by.Subject), func(m membership) bool {
		return len(by.keys) > 0 && m.ID != by.keys[0].WorkspaceID || !by.reaches(e, m.ID)
	})
}

// reaches reports whether the credential is good in a workspace. e is bound to it.
func (p *Principal) reaches(e *decide.Evaluator, workspace string) bool {
	return !p.credential.Narrowed() || p.credential.Delegation == nil && e.Within(e.Locate(domain(workspace))[0])
}

// choose sets the active workspace: the one selected, else the one that the
// credential names, else the one joined first, which a new one never displaces.
func (s *Service) choose(e *decide.Evaluator, by *Principal, selected string) (err error) {
	all := s.visible(e, by)
	var active membership
	for _, id := range [...]string{by.claimed, selected} {
		if i := slices.IndexFunc(all, func(m membership) bool { return m.ID == id }); i >= 0 {
			active = all[i]
		}
	}
	switch by.guessed = active.Domain == nil && (by.claimed != "" || len(all) > 1); {
	case active.Domain != nil:
	case len(all) == 1:
		active = all[0]
	case len(all) > 1:
		err = s.read(func(st state) error {
			joined := func(m membership) iam.Instant { return st.addedAt(schema.Seat{Workspace: m.ID, User: by.Subject}) }
			active = slices.MinFunc(all, func(x, y membership) int { return cmp.Compare(joined(x), joined(y)) })
			return nil
		})
	}
	if active.Domain != nil {
		by.Workspace, by.member, by.Role = active.Domain, active.role, active.role.AtMost(by.ceiling())
	}
	by.Stale = selected != "" && selected != by.WorkspaceID()
	return err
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

// described yields what describe makes of each record that it shows, and any error.
func described[Record, T any](records iter.Seq2[Record, error], describe func(Record) (_ T, shown bool)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for record, err := range records {
			var item T
			shown := true
			if err == nil {
				item, shown = describe(record)
			}
			if shown && !yield(item, err) {
				return
			}
		}
	}
}

func atLeast[T any](n int, items iter.Seq[T]) bool {
	for range items {
		if n--; n <= 0 {
			return true
		}
	}
	return false
}
