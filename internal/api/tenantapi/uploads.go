package tenantapi

import (
	"bytes"
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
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
type Uploads struct{ room *semaphore.Weighted }

// NewUploads returns room for a few of the largest.
func NewUploads() *Uploads { return &Uploads{semaphore.NewWeighted(3 * MaxUploadBytes)} }

// Admit waits for room for a request's body, and bounds it. The caller must call release, even after an error.
func (u *Uploads) Admit(c *route.Call) (release func(), _ error) {
	size := c.R.ContentLength
	switch c.R.Body = http.MaxBytesReader(c.W, c.R.Body, MaxUploadBytes); {
	case size > MaxUploadBytes:
		return func() {}, route.BodyError(&http.MaxBytesError{Limit: MaxUploadBytes})
	case size < 0:
		size = MaxUploadBytes
	case size <= freeBytes:
		return func() {}, nil
	}
	c.TakeTime()
	ctx, cancel := context.WithTimeout(c.R.Context(), uploadTime)
	defer cancel()
	if u.room.Acquire(ctx, size) != nil {
		return func() {}, problem.New(problem.Unavailable, "this server is busy with other uploads: try again")
	}
	_ = http.NewResponseController(c.W).SetReadDeadline(time.Now().Add(uploadTime)) // fails only if the client has gone
	return func() { u.room.Release(size) }, nil
}

func (u *Uploads) body(c *route.Call, bulk bool) (body []byte, release func(), err error) {
	if !bulk {
		body, err = c.Body()
		return body, func() {}, err
	}
	if release, err = u.Admit(c); err != nil {
		return nil, release, err
	}
	buffer := bytes.NewBuffer(make([]byte, 0, max(0, c.R.ContentLength)+bytes.MinRead))
	if _, err := buffer.ReadFrom(c.R.Body); err != nil {
		return nil, release, route.BodyError(err)
	}
	return buffer.Bytes(), release, nil
}
