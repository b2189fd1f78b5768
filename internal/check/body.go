package check

import (
	"cmp"
	"io"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
)

const (
	// smallBodyBytes is the size up to which a body needs no room.
	smallBodyBytes = 64 << 10
	// roomBytes bounds the larger bodies that one caller has in a node's memory.
	roomBytes = 64 * MaxBodyBytes
)

var (
	errBodyLimit = problem.Newf(problem.TooLarge, "the body is over the limit of %d bytes", MaxBodyBytes)
	errBodyCut   = problem.New(problem.BadRequest, "the body did not arrive whole, or in time")
	errNoRoom    = problem.Newf(problem.Unavailable, "the caller has %d bytes of large requests under way on this node, which is the limit", roomBytes)
)

// room is what a large body takes from its sender's account.
type room struct {
	of    *account
	bytes int64
}

// read takes in the body. The caller must vacate afterwards, even after an error.
func (h *Handler) read(x *exchange, call Call) error {
	if call.Size > MaxBodyBytes {
		return errBodyLimit
	}
	x.body.Reset()
	x.limited = io.LimitedReader{R: call.Body, N: smallBodyBytes + 1}
	_, err := x.body.ReadFrom(&x.limited)
	if err == nil && x.limited.N == 0 {
		now := time.Now()
		peer, _ := call.Connection.Peer(now) // serve refuses a bad one
		x.room = room{h.accountOf(*cmp.Or(call.For, &peer), call.Known, now), call.Size}
		if call.Size < 0 {
			x.room.bytes = MaxBodyBytes
		}
		if x.room.of.held.Add(x.room.bytes) > roomBytes {
			return errNoRoom
		}
		x.limited.N = MaxBodyBytes - smallBodyBytes
		_, err = x.body.ReadFrom(&x.limited)
	}
	switch {
	case err != nil || int64(x.body.Len()) < call.Size:
		return errBodyCut
	case x.body.Len() > MaxBodyBytes:
		return errBodyLimit
	}
	x.received = true
	return nil
}

func (x *exchange) vacate() {
	if x.room.of != nil {
		x.room.of.held.Add(-x.room.bytes)
		x.room = room{}
	}
}
