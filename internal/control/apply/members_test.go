package apply

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/testkit"
)

var (
	someWorkspaces = []string{"a", "a-b"}
	somePeople     = []string{iam.PersonID("i", "1"), iam.PersonID("i", "2"), iam.PersonID("i", "3")}
)

func (s state) value(key string) string { return s[key] }

// roles returns every membership.
func (s state) roles() map[schema.Seat]iam.WorkspaceRole {
	roles := make(map[schema.Seat]iam.WorkspaceRole)
	for _, workspace := range someWorkspaces {
		for _, user := range somePeople {
			if seat := (schema.Seat{Workspace: workspace, User: user}); seat.Role(s.value) != "" {
				roles[seat] = seat.Role(s.value)
			}
		}
	}
	return roles
}

// drawChange draws anything that could bear on a membership. Like the tenant
// API, it gives keys only to members and invites only to admins.
func drawChange(t *rapid.T, s state, alone bool, now iam.Instant) iam.Change {
	seat := schema.Seat{Workspace: rapid.SampledFrom(someWorkspaces).Draw(t, "workspace"), User: rapid.SampledFrom(somePeople).Draw(t, "user")}
	grant, id := seat.Grant(rapid.SampledFrom(iam.WorkspaceRoles).Draw(t, "role")), fmt.Sprint("id", int64(now))
	switch n, role := rapid.Uint64().Draw(t, "kind")%16, seat.Role(s.value); {
	case n%2 == 0 && alone && role == iam.Admin:
		return iam.Change{Record: &iam.Invite{ID: id, WorkspaceID: seat.Workspace, CreatedBy: seat.User, Role: iam.Viewer, CreatedAt: now, ExpiresAt: now + 1000}}
	case n%3 == 0 && alone && role != "":
		return iam.Change{Record: &iam.APIKey{ID: id, WorkspaceID: seat.Workspace, UserID: seat.User, CreatedAt: now}}
	case n == 15:
		return iam.Change{Record: &iam.Domain{ID: seat.Workspace}, Delete: true}
	case n == 14:
		return iam.Change{Record: &iam.User{ID: seat.User}, Delete: true}
	case n == 13:
		return iam.Change{Record: seat.Tenure()}
	case n == 12:
		grant.ExpiresAt = now + 1
	case n == 11:
		grant.Reach = iam.Below
	case n >= 9:
		return iam.Change{Record: &iam.Domain{ID: seat.Workspace, Workspace: &iam.Workspace{Owner: seat.User}}}
	case n >= 6:
		return iam.Change{Record: grant, Delete: true}
	}
	return iam.Change{Record: grant}
}

// write applies changes, and returns their events. ok is false if the planner rejects them.
func (s state) write(t *rapid.T, now iam.Instant, changes ...iam.Change) (events []iam.Event, ok bool) {
	plan, err := BatchOf(changes...).Plan(s, now)
	if problem.Is(err, problem.BadRequest) {
		return nil, false
	}
	if testkit.OK(t, err); plan.Ops() == nil {
		return nil, true
	}
	var last store.Op
	for op := range plan.Ops() {
		if op.Key <= last.Key {
			t.Fatalf("%q comes after %q", op.Key, last.Key)
		}
		switch last = op; {
		case strings.HasPrefix(op.Key, schema.OutboxPrefix):
			var pending schema.PendingEvent
			testkit.OK(t, json.Unmarshal([]byte(op.Value), &pending))
			events = append(events, pending.Event)
		case op.Delete:
			delete(s, op.Key)
		default:
			s[op.Key] = op.Value
		}
	}
	return events, true
}

// replenish brings back the people and the workspaces that have been deleted.
func (s state) replenish(t *rapid.T, now iam.Instant) {
	var changes []iam.Change
	for _, id := range somePeople {
		changes = append(changes, iam.Change{Record: &iam.User{ID: id, DomainID: iam.OwnDomain}})
	}
	for _, id := range someWorkspaces {
		if d := (&iam.Domain{ID: id, Workspace: new(iam.Workspace)}); s[schema.Key(d)] == "" {
			changes = append(changes, iam.Change{Record: d}, iam.Change{Record: &iam.RetiredWorkspace{ID: id}, Delete: true})
		}
	}
	if _, ok := s.write(t, now, changes...); !ok {
		t.Fatalf("could not write %v", changes)
	}
}

func TestWhatFollowsFromMemberships(t *testing.T) {
	met := make(map[string]bool)
	rapid.Check(t, func(t *rapid.T) {
		s := state(maps.Clone(builtins))
		maps.Copy(s, workspaceRoles)
		told, removed := make(map[schema.Seat]iam.WorkspaceRole), make(map[schema.Seat]iam.Instant)
		for step := range int64(80) {
			now := iam.InstantOfMicros(1000 + 2*step)
			s.replenish(t, now-1)
			before, changes := maps.Clone(s), make([]iam.Change, rapid.IntRange(1, 3).Draw(t, "changes"))
			for i := range changes {
				changes[i] = drawChange(t, s, len(changes) == 1, now)
			}
			events, _ := s.write(t, now, changes...)
			roles := s.roles()

			// The events alone tell who is a member.
			for _, e := range events {
				met[e.Action] = true
				switch seat := (schema.Seat{Workspace: e.Workspace, User: e.Target}); e.Action {
				case "member.added", "member.role_changed":
					told[seat] = iam.WorkspaceRole(e.Detail["role"])
				case "member.removed":
					delete(told, seat)
					removed[seat] = now
				case "workspace.deleted":
					maps.DeleteFunc(told, func(at schema.Seat, _ iam.WorkspaceRole) bool { return at.Workspace == e.Workspace })
					maps.DeleteFunc(removed, func(at schema.Seat, _ iam.Instant) bool { return at.Workspace == e.Workspace })
				}
			}
			if !maps.Equal(told, roles) {
				t.Fatalf("the events tell of %v, and the members are %v", told, roles)
			}
			for seat, at := range removed {
				if tenure := testkit.Must(schema.Get(s, seat.Tenure())); tenure == nil || tenure.RemovedAt != at {
					t.Fatalf("%v left at %v, and has the tenure %+v", seat, at, tenure)
				}
			}
			for _, id := range someWorkspaces {
				d := testkit.Must(schema.Get(s, &iam.Domain{ID: id}))
				if retired := s[schema.Key(&iam.RetiredWorkspace{ID: id})] != ""; retired != (d == nil) {
					t.Fatalf("%s is %v, and retired is %v", id, d, retired)
				}
				if d != nil && d.Workspace.Owner != "" && roles[schema.Seat{Workspace: id, User: d.Workspace.Owner}] == "" {
					t.Fatalf("the owner of %s is not a member", id)
				}
			}

			// A key stays just while its maker is a member, and an invite just while they are an admin.
			for _, key := range testkit.Must(schema.All[*iam.APIKey](before, schema.OfKind(iam.KindAPIKey))) {
				if role := roles[schema.Seat{Workspace: key.WorkspaceID, User: key.UserID}]; (s[schema.Key(key)] != "") != (role != "") {
					t.Fatalf("the maker of %+v is now %q", key, role)
				}
			}
			for _, invite := range testkit.Must(schema.All[*iam.Invite](before, schema.OfKind(iam.KindInvite))) {
				if role := roles[schema.Seat{Workspace: invite.WorkspaceID, User: invite.CreatedBy}]; (s[schema.Key(invite)] != "") != (role == iam.Admin) {
					t.Fatalf("the maker of %+v is now %q", invite, role)
				}
			}
		}
	})
	for _, action := range []string{"key.revoked", "invite.revoked", "member.removed", "workspace.owner_changed", "workspace.deleted"} {
		if !met[action] {
			t.Errorf("no run came to %s", action)
		}
	}
}
