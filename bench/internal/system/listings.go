package system

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"

	_ "modernc.org/sqlite" // registers the driver

	"github.com/corbel-iam/corbel/bench/internal/load"
)

// pageOfRuns is how many runs a list has by default.
const pageOfRuns = 100

// copyRun gives a workspace's one run so many forerunners. Only the oldest have
// failed or are of another harness, which is the worst for a filter.
const copyRun = `WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < $1)
	INSERT INTO corbel_runs (tenant, kind, id, status, harness_id, dataset_id, total, claimed, passed, served_at, started_at, finished_at, body, input)
	SELECT tenant, kind, printf('%024d', n), iif(n <= 2 * $2, 'failed', status), iif(n <= $2, 'retired', harness_id), dataset_id,
		total, claimed, passed, served_at, started_at, finished_at, body, input
	FROM (SELECT * FROM corbel_runs LIMIT 1) CROSS JOIN copies`

// PrepareListings gives a workspace so many runs, and returns requests that each list a full page of them.
// One run is real. The rest are copied from it in the database, since running a million would take hours.
func (e *Evaluation) PrepareListings(ctx context.Context, runs int) (*load.Workload, error) {
	t, err := e.tenant(ctx, "lister", 1, repeatTask, 1)
	if err != nil {
		return nil, err
	}
	if _, err := pass(ctx, t, t.QueueRun); err != nil {
		return nil, err
	}
	if err := e.multiplyRun(ctx, runs, func(*sql.DB) error { return nil }); err != nil {
		return nil, err
	}
	var requests [][]byte
	for _, query := range []string{"", "?status=succeeded", "?status=failed", "?harness=retired", "?harness=h&status=failed"} {
		requests = append(requests, t.Listing("/runs"+query))
	}
	return endpoint{addr: e.public}.workload(e.process, requests, func(_ int, body []byte) error {
		if listed := bytes.Count(body, []byte(`"createdAt"`)); listed != pageOfRuns {
			return fmt.Errorf("%d runs are listed in %.300s", listed, body)
		}
		return nil
	}), nil
}

// multiplyRun stops the server, makes so many runs of its one, lets also add to the database, and starts it again.
func (e *Evaluation) multiplyRun(ctx context.Context, runs int, also func(*sql.DB) error) error {
	if err := e.process.Stop(); err != nil {
		return err
	}
	db, err := sql.Open("sqlite", filepath.Join(e.path(""), "content.db"))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, copyRun, runs-1, pageOfRuns)
	if err := errors.Join(err, also(db), db.Close()); err != nil {
		return err
	}
	_, err = e.start(ctx)
	return err
}
