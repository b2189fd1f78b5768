package client

import (
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
)

// Code says why there is no answer. A newer node may give others than these.
type Code string

// The codes of a node's refusals. The client gives BadRequest itself for a
// question that no node would read.
const (
	BadRequest     Code = Code(problem.BadRequest)
	CallerUnknown  Code = Code(problem.CallerUnknown)
	NotPermitted   Code = Code(problem.NotPermitted)
	OutOfRange     Code = Code(problem.OutOfRange)
	ForeignVersion Code = Code(problem.ForeignVersion)
	TooLarge       Code = Code(problem.TooLarge)
	Shed           Code = Code(problem.Shed)
	Stale          Code = Code(problem.Stale)
	Behind         Code = Code(problem.Behind)
	Unavailable    Code = Code(problem.Unavailable)
)

// The client's own codes.
const (
	// Unreachable means that connecting, the handshake or the exchange failed, or timed out.
	Unreachable Code = "unreachable"
	// BadReply means that a reply was malformed, or did not answer all that was asked.
	BadReply Code = "bad_reply"
	// Canceled means that the context ended, or the client was closed.
	Canceled Code = "canceled"
)

// Refusal is the error for a check that got no answer. It says nothing about
// what the subject may do, and must never be taken for an allow.
type Refusal struct {
	Code   Code
	Detail string
	// Replica is the address of the node, if one was asked.
	Replica string
	// Retryable means that asking later may help. Every replica has been tried already.
	Retryable bool
	// RetryAfter is how long the node asked to be left alone, or zero.
	RetryAfter time.Duration

	cause  error
	others []*Refusal
}

func failure(code Code, cause error) *Refusal {
	return &Refusal{Code: code, Detail: cause.Error(), Retryable: code == Unreachable || code == BadReply, cause: cause}
}

// Error tells of every node that was tried.
func (r *Refusal) Error() string {
	attempts := []string{r.attempt()}
	for _, other := range r.others {
		attempts = append(attempts, other.attempt())
	}
	return "corbel: no answer: " + strings.Join(attempts, "; ")
}

func (r *Refusal) attempt() string {
	text := string(r.Code)
	if r.Replica != "" {
		text += " at " + r.Replica
	}
	return text + ": " + r.Detail
}

// Unwrap returns the error of the context or the network, if that was the cause.
func (r *Refusal) Unwrap() error { return r.cause }

// after returns the one refusal that stands for r and an earlier one, which may
// be nil. It is r, unless only the earlier node said anything.
func (r *Refusal) after(earlier *Refusal) *Refusal {
	if earlier == nil {
		return r
	}
	if r.Code == Unreachable {
		r, earlier = earlier, r
	}
	r.others = append(append(r.others, earlier.others...), earlier)
	return r
}
