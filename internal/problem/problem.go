// Package problem is Corbel's refusals and errors as RFC 9457 documents.
package problem

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
)

// Code is the machine-readable cause of a Problem.
type Code string

// The codes. The check API uses those from BadRequest to Unavailable.
const (
	BadRequest       Code = "bad_request"
	CallerUnknown    Code = "caller_unknown"
	NotPermitted     Code = "not_permitted"
	OutOfRange       Code = "out_of_range"
	ForeignVersion   Code = "foreign_version"
	TooLarge         Code = "too_large"
	Shed             Code = "shed"
	Stale            Code = "stale"
	Behind           Code = "behind"
	Unavailable      Code = "unavailable"
	NotFound         Code = "not_found"
	MethodNotAllowed Code = "method_not_allowed"
	Conflict         Code = "conflict"
	Unauthenticated  Code = "unauthenticated"
	// These are the tenant API's own.
	NoWorkspace    Code = "no_workspace"
	StaleWorkspace Code = "stale_workspace"
	LastAdmin      Code = "last_admin"
	LimitReached   Code = "limit_reached"
	RateLimited    Code = "rate_limited"
	OverBudget     Code = "over_budget"
	QueueFull      Code = "queue_full"
	// Barred means that an operator removed this node from the cluster.
	Barred Code = "barred"
)

var codes = map[Code]struct {
	status    int
	retryable bool
}{
	BadRequest:       {http.StatusBadRequest, false},
	CallerUnknown:    {http.StatusForbidden, false},
	NotPermitted:     {http.StatusForbidden, false},
	OutOfRange:       {http.StatusForbidden, false},
	ForeignVersion:   {http.StatusConflict, true},
	TooLarge:         {http.StatusRequestEntityTooLarge, false},
	Shed:             {http.StatusTooManyRequests, true},
	Stale:            {http.StatusServiceUnavailable, true},
	Behind:           {http.StatusServiceUnavailable, true},
	Unavailable:      {http.StatusServiceUnavailable, true},
	NotFound:         {http.StatusNotFound, false},
	MethodNotAllowed: {http.StatusMethodNotAllowed, false},
	Conflict:         {http.StatusConflict, false},
	Unauthenticated:  {http.StatusUnauthorized, false},
	NoWorkspace:      {http.StatusForbidden, false},
	StaleWorkspace:   {http.StatusConflict, false},
	LastAdmin:        {http.StatusConflict, false},
	LimitReached:     {http.StatusConflict, false},
	RateLimited:      {http.StatusTooManyRequests, true},
	OverBudget:       {http.StatusPaymentRequired, false},
	QueueFull:        {http.StatusTooManyRequests, true},
	Barred:           {http.StatusForbidden, false},
}

// Problem is an error whose text is safe to send to the client.
type Problem struct {
	Title     string `json:"title"`
	Status    int    `json:"status"`
	Code      Code   `json:"code"`
	Detail    string `json:"detail"`
	Retryable bool   `json:"retryable"`
}

// New returns a problem with the status that goes with code.
func New(code Code, detail string) *Problem {
	c := codes[code]
	return &Problem{http.StatusText(c.status), c.status, code, detail, c.retryable}
}

// Newf is New with a formatted detail.
func Newf(code Code, format string, args ...any) *Problem {
	return New(code, fmt.Sprintf(format, args...))
}

func (p *Problem) Error() string { return p.Detail }

// Is reports whether err is a Problem with a code.
func Is(err error, code Code) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.Code == code
}

// From returns the Problem in err. Any other error is unexpected: it is logged
// and replaced, so that its text never reaches a client.
func From(err error, log *slog.Logger) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	log.Error("request failed", "error", err)
	return New(Unavailable, "this node cannot answer now; its log says why")
}

// ContentType is the media type of a Problem.
const ContentType = "application/problem+json"

// JSON returns the document.
func (p *Problem) JSON() []byte {
	document, _ := json.Marshal(p, jsontext.AllowInvalidUTF8(true)) // nothing else could fail it
	return append(document, '\n')
}

// Write sends p.
func (p *Problem) Write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", ContentType)
	if p.Code == Unauthenticated && w.Header().Get("WWW-Authenticate") == "" {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(p.Status)
	_, _ = w.Write(p.JSON()) // fails only if the client has gone
}

// Read returns the problem that a reply with an error status carries.
func Read(resp *http.Response) *Problem {
	p := new(Problem)
	if err := json.UnmarshalRead(io.LimitReader(resp.Body, 1<<20), p); err != nil || p.Code == "" {
		return Newf(Unavailable, "unexpected reply: %s", resp.Status)
	}
	return p
}
