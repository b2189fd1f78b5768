package client

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
)

// ErrNotFound is what an [Owner] returns for a resource that does not exist.
var ErrNotFound = errors.New("no such resource")

var errNoToken = errors.New("send a token, as Authorization: Bearer TOKEN")

// WriteError answers a request that err keeps from going ahead, with an RFC 9457
// problem document that tells nothing of the deployment.
//
//   - 401 for a [*Denial] of the credential itself.
//   - 403 for any other Denial, and for a target outside the service's own range.
//   - 400 for a question that is malformed.
//   - 404 for [ErrNotFound].
//   - 503 for any other [*Refusal], with Retry-After if that may help, and for any other error.
func WriteError(w http.ResponseWriter, err error) {
	problemOf(err, w.Header()).Write(w)
}

// problemOf also sets the headers that go with the problem.
func problemOf(err error, header http.Header) *problem.Problem {
	if denial, ok := errors.AsType[*Denial](err); ok && denial.Reason == CredentialInvalid {
		header.Set("WWW-Authenticate", `Bearer error="invalid_token"`)
		return newProblem(http.StatusUnauthorized, problem.Code(denial.Reason), "the token does not verify, has expired or is revoked")
	} else if ok {
		// It names no target, which may be another tenant's.
		return newProblem(http.StatusForbidden, problem.Code(denial.Reason), fmt.Sprintf("%s is not allowed here", denial.Operation))
	}
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		return p
	}
	refusal, refused := errors.AsType[*Refusal](err)
	switch {
	case errors.Is(err, errNoToken):
		header.Set("WWW-Authenticate", "Bearer")
		return newProblem(http.StatusUnauthorized, "credential_missing", errNoToken.Error())
	case errors.Is(err, ErrNotFound):
		return problem.New(problem.NotFound, ErrNotFound.Error())
	case refused && refusal.Code == OutOfRange:
		return problem.New(problem.OutOfRange, "this service does not serve that target")
	case refused && refusal.Code == BadRequest:
		return problem.New(problem.BadRequest, "the target, the version or the token is malformed")
	}
	p := problem.New(problem.Unavailable, "access cannot be decided now")
	if p.Retryable = refused && refusal.Retryable; p.Retryable {
		header.Set("Retry-After", strconv.Itoa(max(1, int(refusal.RetryAfter/time.Second))))
	}
	return p
}

func newProblem(status int, code problem.Code, detail string) *problem.Problem {
	return &problem.Problem{Title: http.StatusText(status), Status: status, Code: code, Detail: detail}
}
