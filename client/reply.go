package client

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
)

// maxRetryAfter bounds how long a node can ask to be left alone.
const maxRetryAfter = time.Minute

// errAnswer quotes nothing of a reply, which might echo the request.
var errAnswer = errors.New("the reply is malformed, or does not answer exactly what was asked")

// readReply returns the decisions in a reply, or the refusal that it is or amounts to.
func (r *answerReader) readReply(status int, retryAfter, body []byte, questions []Question) ([]Decision, *Refusal) {
	if status != http.StatusOK {
		return nil, readRefusal(status, retryAfter, body)
	}
	decisions, ok := r.read(body, questions)
	if !ok {
		return nil, failure(BadReply, errAnswer)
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
