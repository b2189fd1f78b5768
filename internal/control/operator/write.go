package operator

import (
	"context"
	"crypto/rand"
	"iter"
	"runtime/debug"
	"time"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/svid"
)

// How many of a write's changes are listed. The counts are always whole.
const (
	MaxPreviewed = 10_000
	maxAudited   = 1000
)

// A write is audited twice. The first event comes before it can take effect,
// so that no crash leaves a change without a trace; the second has its version.
type writeEvent struct {
	Write string `json:"write"`
	User  string `json:"user"`
	apply.Counts
	Changes []apply.Difference `json:"changes,omitzero"`
	Version iam.Version        `json:"version,omitzero"`
}

// NewBatch returns an empty batch for Apply or DryRun.
func (s *Service) NewBatch() *apply.Batch { return apply.NewBatch(s.Classes) }

// Apply writes a batch, whole or not at all. The caller's authority is among
// the write's conditions, so one who loses it meanwhile changes nothing.
func (s *Service) Apply(ctx context.Context, by svid.Peer, batch *apply.Batch) (Result, error) {
	if batch.Bulk() {
		// Checks make next to no garbage, so no collection might come for minutes.
		defer func() { time.AfterFunc(time.Second, debug.FreeOSMemory) }()
	}
	event := writeEvent{Write: rand.Text()}
	index, err := s.Writer.Update(ctx, batch.Bulk(), func(r store.Reader) (_ iter.Seq[store.Op], err error) {
		if event.User, err = s.Authorize(r, by, iam.OpStateWrite); err != nil {
			return nil, err
		}
		plan, err := batch.Plan(r, iam.InstantOf(time.Now()))
		if err != nil {
			return nil, err
		}
		if event.Counts = plan.Counts; plan.Changed() == 0 {
			return nil, nil
		}
		proposed := event
		if proposed.Changes, err = plan.Differences(maxAudited); err != nil {
			return nil, err
		}
		return plan.Ops(), audit.Record(s.Audit, "write.proposed", by.ID.String(), proposed)
	})
	if err != nil {
		return Result{}, err
	}
	event.Version = s.Source.Version(index)
	// The write stands whether or not this is logged, and its trace exists.
	_ = audit.Record(s.Audit, "write.committed", by.ID.String(), event)
	return Result{Version: event.Version, Counts: event.Counts}, nil
}
