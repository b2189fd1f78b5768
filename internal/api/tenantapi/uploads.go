package tenantapi

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

const (
	// MaxUploadBytes bounds the body of an operation that has bulk fields.
	MaxUploadBytes = spec.MaxDatasetBytes
	// freeBytes is the size up to which a body needs no room.
	freeBytes = 1 << 20
	// uploadTime is how long a large body may take to arrive, or wait for room.
	uploadTime = 2 * time.Minute
)

// Uploads is room for large bodies, each of which takes several times its size while it is read.
// A workspace has one under way at a time, so that its slow clients leave room for others.
type Uploads struct {
	room *semaphore.Weighted
	// busy holds, for a workspace with an upload, a channel that is closed at its end.
	busy sync.Map
}

// NewUploads returns room for a few of the largest.
func NewUploads() *Uploads { return &Uploads{room: semaphore.NewWeighted(3 * MaxUploadBytes)} }

// Admit bounds a request's body by limit, and waits for room for it. The caller must call release, even after an error.
func (u *Uploads) Admit(c *route.Call, by *tenant.Principal, limit int64) (release func(), _ error) {
	size := c.R.ContentLength
	if c.R.Body = http.MaxBytesReader(c.W, c.R.Body, limit); size > limit {
		return func() {}, route.BodyError(&http.MaxBytesError{Limit: limit})
	}
	if size < 0 {
		// Most that do not announce their size are small.
		start, err := io.ReadAll(io.LimitReader(c.R.Body, freeBytes+1))
		if err != nil {
			return func() {}, route.BodyError(err)
		}
		if c.R.Body, size = io.NopCloser(io.MultiReader(bytes.NewReader(start), c.R.Body)), int64(len(start)); size > freeBytes {
			size = limit
		}
	}
	if size <= freeBytes {
		return func() {}, nil
	}
	c.TakeTime()
	ctx, cancel := context.WithTimeout(c.R.Context(), uploadTime)
	defer cancel()
	release, err := u.take(ctx, by.WorkspaceID(), size)
	if err != nil {
		return func() {}, problem.New(problem.Unavailable, "this server is busy with other uploads: try again")
	}
	_ = http.NewResponseController(c.W).SetReadDeadline(time.Now().Add(uploadTime)) // fails only if the client has gone
	return release, nil
}

// take waits for the workspace's turn, and then for room.
func (u *Uploads) take(ctx context.Context, workspace string, size int64) (release func(), _ error) {
	done := make(chan struct{})
	for {
		other, busy := u.busy.LoadOrStore(workspace, done)
		if !busy {
			break
		}
		ended, _ := other.(chan struct{})
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	leave := func() { u.busy.Delete(workspace); close(done) }
	if err := u.room.Acquire(ctx, size); err != nil {
		leave()
		return nil, err
	}
	return func() { u.room.Release(size); leave() }, nil
}

// body is Admit, and then reads the body.
func (u *Uploads) body(c *route.Call, by *tenant.Principal, limit int64) (body []byte, release func(), err error) {
	if release, err = u.Admit(c, by, limit); err != nil {
		return nil, release, err
	}
	buffer := bytes.NewBuffer(make([]byte, 0, max(0, c.R.ContentLength)+bytes.MinRead))
	if _, err := buffer.ReadFrom(c.R.Body); err != nil {
		return nil, release, route.BodyError(err)
	}
	return buffer.Bytes(), release, nil
}
