package client

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/corbel-iam/corbel/internal/problem"
)

// maxRetryAfter bounds how long a node can ask to be left alone.
const maxRetryAfter = time.Minute

// The errors quote nothing of a reply, which might echo the request.
var (
	errNotJSON    = errors.New("the reply is not the JSON of an answer")
	errIncomplete = errors.New("the reply does not answer exactly what was asked")
)

// replyReader reads the replies on one connection.
type replyReader struct {
	// version is the last reply's, which spares parsing the next one's.
	version Version
}

func (r *replyReader) read(status int, retryAfter, body []byte, questions []Question) ([]Decision, *Refusal) {
	if status != http.StatusOK {
		return nil, readRefusal(status, retryAfter, body)
	}
	decisions, err := r.decisions(body, questions)
	if err != nil {
		return nil, failure(BadReply, err)
	}
	return decisions, nil
}

func (r *replyReader) decisions(body []byte, questions []Question) (_ []Decision, err error) {
	var reply struct {
		Checks []struct {
			Results map[string]struct {
				Allowed *bool    `json:"allowed"`
				Via     []string `json:"via"`
				Reason  Reason   `json:"reason"`
			} `json:"results"`
			Roles []string `json:"roles"`
		} `json:"checks"`
		Version jsontext.Value `json:"version"`
		LagMS   *uint32        `json:"lag_ms"`
	}
	if json.Unmarshal(body, &reply) != nil {
		return nil, errNotJSON
	}
	if r.version.IsZero() || string(reply.Version) != r.version.text {
		r.version, err = ParseVersion(string(reply.Version))
	}
	if err != nil || reply.LagMS == nil || len(reply.Checks) != len(questions) {
		return nil, errIncomplete
	}
	decisions := make([]Decision, len(questions))
	for i, check := range reply.Checks {
		result := check.Results[questions[i].Operation]
		if len(check.Results) != 1 || result.Allowed == nil || check.Roles == nil ||
			*result.Allowed != (len(result.Via) > 0) || *result.Allowed != (result.Reason == "") {
			return nil, errIncomplete
		}
		decisions[i] = Decision{
			Question: questions[i], Allowed: *result.Allowed, Reason: result.Reason, Via: result.Via, Roles: check.Roles,
			Version: r.version, Age: time.Duration(*reply.LagMS) * time.Millisecond,
		}
	}
	return decisions, nil
}

func readRefusal(status int, retryAfter, body []byte) *Refusal {
	var p problem.Problem
	if json.Unmarshal(body, &p) != nil || p.Code == "" {
		return failure(BadReply, fmt.Errorf("the reply has status %d and no problem document", status))
	}
	refusal := &Refusal{Code: Code(p.Code), Detail: p.Detail, Retryable: p.Retryable}
	if seconds, err := strconv.ParseUint(string(retryAfter), 10, 32); err == nil {
		refusal.RetryAfter = min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	return refusal
}
