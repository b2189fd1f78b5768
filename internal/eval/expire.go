package eval

import (
	"context"
	"time"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/iam"
)

// expireBatch bounds the rows that one statement finds or deletes, so that other writes get their turn.
const expireBatch = 2000

var (
	deleteResults = content.Scoped(`DELETE FROM corbel_results WHERE tenant = $1 AND run_id = $2 AND place >= $3 AND place < $4`)
	deleteRecord  = content.Scoped(`DELETE FROM corbel_runs WHERE tenant = $1 AND kind = $2 AND id = $3`)
)

// Expire deletes the runs and scorecards that finished more than RunAge before settled. It is the leader's chore.
func (s *Service) Expire(ctx context.Context, settled time.Time) error {
	if !s.content.Shared() || s.content.Unused() {
		return nil
	}
	for before := iam.InstantOf(settled.Add(-s.options.RunAge)); ; {
		runs, err := s.content.RunsFinished(ctx, before, expireBatch)
		for i := 0; i < len(runs) && err == nil; i++ {
			err = s.expire(ctx, runs[i])
		}
		if err != nil || len(runs) < expireBatch {
			return err
		}
	}
}

// expire deletes the record last, so that what a crash leaves is found again.
func (s *Service) expire(ctx context.Context, run content.Run) (err error) {
	t := s.content.Tenant(run.Tenant)
	for from := 0; from < run.Claimed && err == nil; from += expireBatch {
		_, err = t.Exec(ctx, deleteResults, run.ID, from, from+expireBatch)
	}
	if err == nil {
		_, err = t.Exec(ctx, deleteRecord, run.Kind, run.ID)
	}
	return err
}
