package client

import (
	"context"
	"sync"
)

// memo holds the decisions of one inbound request.
type memo struct {
	mu        sync.Mutex
	decisions map[memoKey]Decision // nil once the request is over
}

// memoKey has the whole credential for the subject and its chain. Keyed on
// claims, which the client does not verify, a forged token could draw the
// answers of a real one.
type memoKey struct {
	client     *Client
	kind       subjectKind
	secret     string
	minVersion Version
	question   Question
}

type memoContextKey struct{}

// WithMemo returns the context for one inbound request, under which a question
// is asked once and then gets the same answer. Call done when the request is
// over: work that outlives it then asks afresh. [Client.Guard] does all this.
//
// A new memo hides that of ctx, so a long-lived stream can take one for each message.
func WithMemo(ctx context.Context) (_ context.Context, done func()) {
	m := &memo{decisions: make(map[memoKey]Decision)}
	return context.WithValue(ctx, memoContextKey{}, m), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.decisions = nil
	}
}

func memoOf(ctx context.Context) *memo {
	m, _ := ctx.Value(memoContextKey{}).(*memo)
	return m
}

// memoView is one subject's part of a memo. With a nil memo it holds nothing.
type memoView struct {
	memo *memo
	key  memoKey
}

func (m *memo) of(c *Client, who Subject, minVersion Version) memoView {
	return memoView{m, memoKey{client: c, kind: who.kind, secret: *who.secret, minVersion: minVersion}}
}

func (v memoView) get(q Question) (Decision, bool) {
	if v.memo == nil {
		return Decision{}, false
	}
	v.key.question = q
	v.memo.mu.Lock()
	defer v.memo.mu.Unlock()
	d, ok := v.memo.decisions[v.key]
	return d.clone(), ok
}

// keep returns the decision that stands: d, unless another goroutine of the
// request had its answer first.
func (v memoView) keep(d Decision) Decision {
	if v.memo == nil {
		return d
	}
	v.key.question = d.Question
	v.memo.mu.Lock()
	defer v.memo.mu.Unlock()
	if earlier, ok := v.memo.decisions[v.key]; ok {
		return earlier.clone()
	}
	if v.memo.decisions != nil {
		v.memo.decisions[v.key] = d.clone()
	}
	return d
}
