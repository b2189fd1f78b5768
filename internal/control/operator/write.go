package operator

import (
	"context"
	"runtime/debug"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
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
	written, err := s.Writer.Write(ctx, by.ID.String(), batch.Bulk(), func(r store.Reader) (string, *apply.Batch, error) {
		user, err := s.Authorize(r, by, iam.OpStateWrite)
		return user, batch, err
	})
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
