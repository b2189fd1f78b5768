package check

import (
	"context"
	"time"

	"github.com/corbel-iam/corbel/internal/admission"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Known spares a connection's requests the search for their caller's account.
// It holds until the callers change, and for no longer than keeps the account open.
type Known struct {
	trust   *source.Trust
	account *account
	minute  int64
}

// accountOf returns a peer's account, in the class of its record as far as this node
// knows that. Whether the peer may ask at all is settled later, on fresh state.
func (h *Handler) accountOf(peer svid.Peer, known *Known, now time.Time) *account {
	trust, err := h.Trust()
	if err != nil || peer.ID.IsZero() {
		return h.accounts.of(peer.ID, unknownClass, now)
	}
	minute := minuteOf(now)
	if known != nil && known.trust == trust && known.minute == minute {
		return known.account
	}
	class := unknownClass
	if caller, unknown := trust.Callers.Match(peer); unknown == nil {
		class = caller.Class
	}
	a := h.accounts.of(peer.ID, class, now)
	if known != nil {
		*known = Known{trust, a, minute}
	}
	return a
}

var sheddingDetail = map[admission.Limit]string{
	admission.Concurrency: "this node is working on as many requests of the caller's class as it may",
	admission.Budget:      "the caller is over its budget of decisions a second on this node",
	admission.Share:       "a higher class is asking, and the caller has used its share of this node",
}

// admit waits for the request's turn.
func (x *exchange) admit(ctx context.Context) error {
	if x.ticket, x.shed = x.account.Enter(ctx, x.now, x.body.Len()); x.shed != nil {
		return problem.New(problem.Shed, sheddingDetail[x.shed.Limit])
	}
	if x.ticket.Waited {
		x.now = time.Now()
	}
	return nil
}
