package operator

import (
	"context"
	"crypto/rand"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/control/cloud"
	"github.com/corbel-iam/corbel/internal/control/records"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/svid"
)

// MaxPreviewed is how many of a dry run's changes are listed. The counts are always whole.
const MaxPreviewed = 10_000

// NewBatch returns an empty batch for Apply or DryRun.
func (s *Service) NewBatch() *apply.Batch { return apply.NewBatch(s.Classes) }

// Apply writes a batch, whole or not at all, and then fetches the keys of any
// new jwks_uri, so that the version it returns can verify that issuer's tokens.
func (s *Service) Apply(ctx context.Context, by svid.Peer, batch *apply.Batch) (Result, error) {
	if batch.Bulk() {
		// Checks make next to no garbage, so no collection might come for minutes.
		defer func() { time.AfterFunc(time.Second, debug.FreeOSMemory) }()
	}
	var write cloud.Write
	var user string
	written, err := s.Writer.Write(ctx, by.ID.String(), batch.Bulk(), func(r store.Reader) (_ string, _ *apply.Batch, err error) {
		if user, err = s.Authorize(r, by, iam.OpStateWrite); err == nil {
			write, err = s.Cloud.Route(ctx, r, batch)
		}
		return user, write.Batch, err
	})
	if err == nil && write.Assignments != nil {
		return s.assign(ctx, by, user, write.Assignments, written.Version)
	}
	result := Result{Version: written.Version, Counts: written.Counts}
	if err == nil && batch.Has(iam.KindIssuer) {
		index, failed := s.Fetcher.Refresh(ctx, true)
		if index != 0 {
			result.Version = s.Source.Version(index)
		}
		if failed != nil {
			result.Warnings = strings.Split(failed.Error(), "\n")
		}
	}
	return result, err
}

type assignEvent struct {
	Write       string   `json:"write"`
	User        string   `json:"user"`
	Store       iam.Home `json:"store"`
	Result      `json:",embed"`
	Assignments []iam.Change `json:"assignments,omitzero"`
}

// assign writes grants into Keystone's tables, and audits that as any write. inRaft is the state that allowed it.
func (s *Service) assign(ctx context.Context, by svid.Peer, user string, grants []iam.Change, inRaft iam.Version) (Result, error) {
	event := assignEvent{Write: rand.Text(), User: user, Store: iam.InKeystone, Assignments: grants[:min(len(grants), records.MaxAudited)]}
	if err := audit.Record(s.Audit, "write.proposed", by.ID.String(), event); err != nil {
		return Result{}, err
	}
	counts, at, err := s.Cloud.Assign(ctx, grants, false)
	if err != nil {
		return Result{}, err
	}
	inRaft.Assignment = append(slices.Clone(inRaft.Assignment), at.Public())
	event.Result, event.Assignments = Result{Version: inRaft, Counts: counts}, nil
	_ = audit.Record(s.Audit, "write.committed", by.ID.String(), event) // it stands, and its trace exists
	return event.Result, nil
}
