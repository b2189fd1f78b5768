package apply

import (
	"cmp"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// outbox gathers the events of one write.
type outbox struct {
	*planner
	by  *Batch
	ops []store.Op
	// salt keeps apart the events of two voters in one microsecond.
	salt string
}

// trail returns the operations that queue the write's events. They are worked
// out from the changes and commit with them, so no change lacks its event.
func (p *planner) trail(by *Batch, moves []move) []store.Op {
	o := &outbox{planner: p, by: by}
	for _, c := range p.ofKind(iam.KindDomain) {
		if c.effective() {
			o.workspaceChanged(p.workspaceIn(c.key, c.before), p.workspaceIn(c.key, c.after))
		}
	}
	for _, c := range p.ofKind(iam.KindInvite) {
		if c.effective() {
			o.inviteChanged(p.decode[*iam.Invite](c.key, c.before), p.decode[*iam.Invite](c.key, c.after))
		}
	}
	for _, m := range moves {
		switch {
		case iam.IsKeyUser(m.User):
		case m.from == "":
			o.add(m.in, "member.added", m.User, "role", string(m.to))
		case m.to == "":
			o.add(m.in, "member.removed", m.User, "role", string(m.from))
		default:
			o.add(m.in, "member.role_changed", m.User, "role", string(m.to), "previousRole", string(m.from))
		}
	}
	for _, c := range p.ofKind(iam.KindAPIKey) {
		o.keyChanged(p.decode[*iam.APIKey](c.key, c.before), p.decode[*iam.APIKey](c.key, c.after))
	}
	return o.ops
}

// add queues an event, unless its workspace is nil. detail is names and values in turn.
func (o *outbox) add(in *iam.Domain, action, target string, detail ...string) {
	if in == nil {
		return
	}
	if o.salt == "" {
		o.salt = strings.ToLower(rand.Text()[:6])
	}
	event := iam.Event{
		ID: fmt.Sprintf("%013x%s%07x", o.now.Time().UnixMicro(), o.salt, len(o.ops)), At: o.now, Workspace: in.ID,
		Action: action, Actor: cmp.Or(o.by.Actor, iam.Operator), ActorKey: o.by.ActorKey, Target: target, Detail: make(map[string]string),
	}
	for pair := range slices.Chunk(detail, 2) {
		if pair[1] != "" {
			event.Detail[pair[0]] = pair[1]
		}
	}
	value, err := json.Marshal(schema.PendingEvent{Tenant: in.Tenant(), Event: event})
	o.fail(err)
	o.ops = append(o.ops, store.Op{Key: schema.OutboxPrefix + event.ID, Value: string(value)})
}

func (o *outbox) workspaceChanged(old, next *iam.Domain) {
	switch {
	case old == nil && next == nil:
		return
	case old == nil:
		o.add(next, "workspace.created", next.ID, "name", next.Name)
		return
	case next == nil:
		o.add(old, "workspace.deleted", old.ID)
		return
	}
	var changed []string
	note := func(field, was, is string) {
		if was != is {
			changed = append(changed, field, is)
		}
	}
	note("name", old.Name, next.Name)
	note("logo", cmp.Or(old.Workspace.Logo, "none"), cmp.Or(next.Workspace.Logo, "none"))
	note("open", strconv.FormatBool(old.Workspace.Open), strconv.FormatBool(next.Workspace.Open))
	note("enabled", strconv.FormatBool(!bool(old.Disabled)), strconv.FormatBool(!bool(next.Disabled)))
	if changed != nil {
		o.add(next, "workspace.updated", next.ID, changed...)
	}
	if old.Workspace.Owner != next.Workspace.Owner {
		o.add(next, "workspace.owner_changed", next.Workspace.Owner, "previousOwner", old.Workspace.Owner)
	}
}

func (o *outbox) inviteChanged(old, next *iam.Invite) {
	invite, action := cmp.Or(next, old), "invite.accepted"
	switch {
	case old == nil:
		action = "invite.created"
	case next != nil:
	case old.Spent(o.now):
		return
	default:
		action = "invite.revoked"
	}
	o.add(o.workspace(invite.WorkspaceID), action, invite.ID, "role", string(invite.Role))
}

func (o *outbox) keyChanged(old, next *iam.APIKey) {
	key, action := cmp.Or(next, old), "key.created"
	switch {
	case key == nil || old != nil && (next != nil || old.ExpiresAt.Lapsed(o.now)):
		return
	case next == nil:
		action = "key.revoked"
	case next.Replaces != "":
		action = "key.rotated"
	}
	scopes := make([]string, len(key.Scopes))
	for i, scope := range key.Scopes {
		scopes[i] = scope.String()
	}
	o.add(o.workspace(key.WorkspaceID), action, key.ID,
		"label", key.Label, "subject", key.UserID, "scopes", strings.Join(scopes, " "), "replaces", key.Replaces)
}
