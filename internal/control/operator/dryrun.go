package operator

import (
	"context"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Result is the outcome of a write or of a dry run.
type Result struct {
	// Version is one at which the state includes the write; for a dry run, the
	// one it was tried on.
	Version iam.Version `json:"version"`
	apply.Counts
	// Warnings says what is amiss although the write took effect.
	Warnings []string `json:"warnings,omitzero"`
	// Changes and Access are given for a dry run.
	Changes []apply.Difference `json:"changes,omitzero"`
	Access  apply.Access       `json:"access,omitzero"`
}

// DryRun checks a batch and says what it would change.
func (s *Service) DryRun(ctx context.Context, by svid.Peer, batch *apply.Batch) (result Result, err error) {
	// It shows stored records, so it is a read.
	err = s.view(ctx, by, iam.OpStateRead, func(snap *store.Snapshot) error {
		write, err := s.Cloud.Route(ctx, snap, batch)
		if err != nil {
			return err
		}
		if write.Assignments != nil {
			result.Version = s.Source.Version(snap.Applied().Index)
			for _, c := range write.Assignments[:min(len(write.Assignments), MaxPreviewed)] {
				if c.Delete {
					result.Changes = append(result.Changes, apply.Difference{Before: iam.Change{Record: c.Record}})
				} else {
					result.Changes = append(result.Changes, apply.Difference{After: c})
				}
			}
			result.Counts, _, err = s.Cloud.Assign(ctx, write.Assignments, true)
			return err
		}
		write.Batch.PolicyOf = s.Source.PolicyOf
		plan, err := write.Batch.Plan(snap, iam.Now())
		if err != nil {
			return err
		}
		result = Result{Version: s.Source.Version(snap.Applied().Index), Counts: plan.Counts}
		if result.Changes, err = plan.Differences(MaxPreviewed); err != nil {
			return err
		}
		result.Access, err = plan.Access(snap)
		return err
	})
	return result, err
}
