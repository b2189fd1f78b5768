package apply

import (
	"cmp"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// move is a change of one user's role in a workspace that goes on existing.
type move struct {
	schema.Seat
	in       *iam.Domain
	from, to iam.WorkspaceRole
}

// moves finds what the changes do to memberships, whoever makes them and however.
func (p *planner) moves() (moves []move) {
	var last schema.Seat
	var in *iam.Domain
	for _, c := range p.ofKind(iam.KindGrant) {
		seat, role := schema.SeatOf(c.key)
		if role == "" || seat == last || !c.effective() {
			continue
		}
		if seat.Workspace != last.Workspace {
			in = p.workspace(seat.Workspace)
		}
		if last = seat; in == nil {
			continue
		}
		if m := (move{seat, in, seat.Role(p.before), seat.Role(p.after)}); m.from != m.to {
			moves = append(moves, m)
		}
	}
	return moves
}

// endCredentials deletes the keys of members who leave, the invites of those who
// are admins no longer, and the users of workspace keys that are gone. It reports
// whether it deleted anything, from which more may follow.
func (p *planner) endCredentials() (more bool) {
	remove := func(key string) {
		if p.after(key) != "" {
			p.imply(key).after, more = "", true
		}
	}
	for _, m := range p.moves() {
		if m.to.Covers(m.from) {
			continue
		}
		user := schema.Key(&iam.User{ID: m.User})
		for invite, err := range schema.Referring[*iam.Invite](p.stored, user, schema.OfKind(iam.KindInvite)) {
			if p.fail(err); err == nil && invite.WorkspaceID == m.Workspace {
				remove(schema.Key(invite))
			}
		}
		for key, err := range schema.Referring[*iam.APIKey](p.stored, user, schema.OfKind(iam.KindAPIKey)) {
			if p.fail(err); err == nil && m.to == "" && key.WorkspaceID == m.Workspace {
				remove(schema.Key(key))
			}
		}
	}
	keeps := make(map[string]bool) // by user
	for _, c := range p.ofKind(iam.KindAPIKey) {
		if key := p.decode[*iam.APIKey](c.key, cmp.Or(c.after, c.before)); key != nil && iam.IsKeyUser(key.UserID) {
			keeps[key.UserID] = keeps[key.UserID] || c.after != ""
		}
	}
	for id, kept := range keeps {
		user := schema.Key(&iam.User{ID: id})
		for key := range schema.Referrers(p.stored, user, schema.OfKind(iam.KindAPIKey)) {
			kept = kept || p.after(key) != ""
		}
		if !kept {
			remove(user)
		}
	}
	p.adopt()
	return more
}

// keepRemovals keeps an old export from undating a removal, which would make the
// invites from before it work again. Only deleting the tenure does that.
func (p *planner) keepRemovals() {
	tenures := p.ofKind(iam.KindTenure)
	for i := range tenures {
		c := &tenures[i]
		if c.before == "" || c.after == "" || !c.effective() {
			continue
		}
		if old, next := p.decode[*iam.Tenure](c.key, c.before), p.decode[*iam.Tenure](c.key, c.after); old != nil && next != nil && old.RemovedAt > next.RemovedAt {
			next.RemovedAt = old.RemovedAt
			c.after = p.encode(next)
		}
	}
}

// followMembers dates each joining and leaving, and takes ownership from an owner who leaves.
func (p *planner) followMembers() []move {
	p.keepRemovals()
	moves := p.moves()
	for _, m := range moves {
		if m.to == "" && m.in.Workspace.Owner == m.User {
			m.in.Workspace.Owner = ""
			p.imply(schema.Key(m.in)).after = p.encode(m.in)
		}
		// A tenure that the batch gives, as an export does, dates a joining itself.
		key := schema.Key(m.Tenure())
		if given := p.find(key); m.from != "" && m.to != "" || iam.IsKeyUser(m.User) || given != nil && (m.to != "" || given.after == "") {
			continue
		}
		c := p.imply(key)
		tenure := cmp.Or(p.decode[*iam.Tenure](key, c.after), m.Tenure())
		if m.to == "" {
			tenure.RemovedAt = p.now
		} else {
			tenure.AddedAt = p.now
		}
		c.after = p.encode(tenure)
	}
	p.adopt()
	return moves
}
