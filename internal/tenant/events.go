package tenant

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// writeBatch is how many rows go into the content store in one transaction.
const writeBatch = 500

// unsharedEventAge is how long events wait for a cluster to get a content store.
const unsharedEventAge = 30 * 24 * time.Hour

// Drain moves the events that writes have queued to the content store. It is
// safe on any voter, and to repeat: an event is stored once, by its id.
func (s *Service) Drain(ctx context.Context) error {
	for {
		if moved, err := s.drainSome(ctx); err != nil || moved < writeBatch {
			return err
		}
	}
}

func (s *Service) drainSome(ctx context.Context) (moved int, _ error) {
	if err := s.draining.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.draining.Release(1)
	var keys []string
	var emptyAt store.EntryID
	var events []schema.PendingEvent
	shared, tooOld := s.Content.Shared(), iam.InstantOf(s.Records.Node.Clock().Settled().Add(-unsharedEventAge))
	err := s.Records.Node.Store().Read(func(snap *store.Snapshot) error {
		// Even an empty queue is slow to scan, for the deleted keys that lie in it.
		at := snap.Applied()
		if at == s.drainedAt {
			return nil
		}
		for key, value := range snap.Scan(store.Prefix(schema.OutboxPrefix)) {
			var pending schema.PendingEvent
			if err := json.Unmarshal([]byte(value), &pending); err != nil || len(keys) == writeBatch || !shared && pending.Event.At > tooOld {
				return err
			}
			keys, events = append(keys, key), append(events, pending)
		}
		if keys == nil {
			emptyAt = at
		}
		return nil
	})
	if err == nil && emptyAt.Index > 0 {
		s.drainedAt = emptyAt
	}
	if err == nil && shared && events != nil {
		err = s.Content.Tenant(events[0].Tenant).Atomically(ctx, func(first content.Tenant) (err error) {
			for i := 0; i < len(events) && err == nil; i++ {
				err = first.Beside(events[i].Tenant).Append(ctx, events[i].Event)
			}
			return err
		})
	}
	if err != nil {
		return 0, err
	}
	return len(keys), s.Records.Delete(ctx, keys, nil)
}

// catchUp lets a reader see their own writes, and does not make them wait for a long queue.
func (s *Service) catchUp(ctx context.Context) error {
	_, err := s.drainSome(ctx)
	return err
}

// Event returns an event of by's in the active workspace, for a change of content.
func (p *Principal) Event(action, target string, detail map[string]string) iam.Event {
	return iam.Event{
		ID: secrets.NewID(), At: iam.Now(), Workspace: p.Workspace.ID, Action: action, Actor: p.Subject, ActorKey: p.KeyID(), Target: target, Detail: detail,
	}
}

// TrailEntry is an event, with the emails of the people in it.
type TrailEntry struct {
	iam.Event
	ActorEmail  string `json:"actorEmail,omitzero"`
	TargetEmail string `json:"targetEmail,omitzero"`
}

// TrailQuery asks for a page of the audit trail.
type TrailQuery struct {
	Action       string `json:"action,omitzero" pattern:"^[a-z_.]*$" maxLength:"64" doc:"Only this action, such as member.removed." placeholder:"ACTION"`
	route.Paging `embed:""`
}

// Trail lists what has happened in the active workspace, the latest first.
func (s *Service) Trail(ctx context.Context, by *Principal, q TrailQuery) (list route.Listing[TrailEntry], _ error) {
	page, pageErr := q.Page()
	before, err := strconv.ParseInt(cmp.Or(page.After, strconv.Itoa(math.MaxInt64)), 10, 64)
	if pageErr != nil || err != nil {
		return list, route.ErrCursor
	}
	if err := s.catchUp(ctx); err != nil {
		return list, err
	}
	entries, err := s.ContentOf(by).Trail(ctx, q.Action, before, page.Limit+1)
	found := route.Cut(entries, page.Limit, func(e content.Entry) string { return strconv.FormatInt(e.Seq, 10) })
	var subjects []string
	for _, e := range found.Items {
		subjects = append(subjects, e.Actor, e.Target)
	}
	emails := s.Emails(ctx, by, subjects...)
	for _, e := range found.Items {
		list.Items = append(list.Items, TrailEntry{e.Event, emails[e.Actor], emails[e.Target]})
	}
	list.Next = found.Next
	return list, err
}

// FeedEntry is an event of any workspace.
type FeedEntry struct {
	iam.Event
	Cursor string `json:"cursor" doc:"Keep that of the last event that you have handled, and go on from it."`
}

// Feed lists all workspaces' events after a cursor, the earliest first.
func (s *Service) Feed(ctx context.Context, _ *Principal, r route.Paging) (list route.Listing[FeedEntry], _ error) {
	page, pageErr := r.Page()
	number, id, resumes := strings.Cut(page.After, ".")
	from, err := strconv.ParseInt(cmp.Or(number, "0"), 10, 64)
	if pageErr != nil || err != nil || resumes != (page.After != "") {
		return list, route.ErrCursor
	}
	if err := s.catchUp(ctx); err != nil {
		return list, err
	}
	entries, err := s.Content.Feed(ctx, from, page.Limit+2)
	if err != nil {
		return list, err
	}
	if resumes {
		if len(entries) == 0 || entries[0].ID != id {
			return list, problem.New(problem.Conflict, "the cursor's event is gone, by age or by a restore, so others may have been missed: start again with no cursor")
		}
		entries = entries[1:]
	}
	key := func(e content.Entry) string { return strconv.FormatInt(e.Seq, 10) + "." + e.ID }
	found := route.Cut(entries, page.Limit, key)
	for _, e := range found.Items {
		list.Items = append(list.Items, FeedEntry{e.Event, route.Cursor(key(e))})
	}
	list.Next = found.Next
	return list, nil
}
