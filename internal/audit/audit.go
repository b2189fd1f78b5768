// Package audit records who changed or inspected what.
package audit

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"time"

	"github.com/corbel-iam/corbel/internal/journal"
	"github.com/corbel-iam/corbel/internal/problem"
)

// Event is one line of the audit log.
type Event[D any] struct {
	Time time.Time `json:"time"`
	Name string    `json:"event"`
	// Caller is the SPIFFE ID that made the request.
	Caller string `json:"caller"`
	// Detail is a struct, whose fields stand beside the others.
	Detail D `json:",embed"`
}

// Record writes an event. If it cannot, it returns an unavailable problem, and
// what was to be audited must not go ahead.
func Record[D any](log *journal.Journal, name, caller string, detail D) error {
	line, err := json.Marshal(&Event[D]{time.Now().UTC(), name, caller, detail}, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	if log.Append(append(line, '\n')) != nil {
		return problem.New(problem.Unavailable, "the audit log cannot be written")
	}
	return nil
}
