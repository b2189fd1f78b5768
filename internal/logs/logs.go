// Package logs picks entries out of a node's decision log, and its logs of events.
package logs

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Refused is the outcome of a request that got no answer.
const Refused = "refused"

// Entry is one line of any of the logs.
type Entry struct {
	Time    time.Time `json:"time"`
	Event   string    `json:"event,omitzero"`
	Caller  string    `json:"caller,omitzero"`
	Subject string    `json:"subject,omitzero"`
	// Rest is the members that have no field here.
	Rest      jsontext.Value `json:",embed"`
	Refused   string         `json:"refused,omitzero"`
	Decisions []Decisions    `json:"decisions,omitzero"`
}

// Decisions is those of one request that differ only in their target.
type Decisions struct {
	Operation string   `json:"operation,omitzero"`
	Outcome   string   `json:"outcome"`
	Reason    string   `json:"reason,omitzero"`
	Targets   []string `json:"targets"`
}

// Filter picks the entries that match all of its fields that are set.
type Filter struct {
	// An entry is picked from Since, and up to but not including Until.
	Since, Until time.Time
	// Caller is a SPIFFE ID, or ends in /*.
	Caller string
	// A decision must be about these. An event need only mention them.
	Subject   string
	Target    iam.Target
	Operation string
	// Outcome is a decision's, or Refused. Reason is a denial's, or a refusal's code.
	Outcome, Reason string
	// Event is a name, or the part of some before their dot.
	Event string
}

// Pick returns a line's entry with only the decisions that match, or nil.
func (f Filter) Pick(line []byte) (*Entry, error) {
	if f.rulesOut(line) {
		return nil, nil
	}
	e := new(Entry)
	if err := json.Unmarshal(line, e); err != nil || e.Time.IsZero() {
		return nil, errors.New("this is not an entry of the log")
	}
	prefix, below := strings.CutSuffix(f.Caller, "/*")
	switch {
	case !f.during(e.Time),
		f.Caller != "" && e.Caller != f.Caller && (!below || !strings.HasPrefix(e.Caller, prefix+"/")),
		f.Event != "" && e.Event != f.Event && !strings.HasPrefix(e.Event, f.Event+"."),
		e.Event != "" && !f.picksEvent(e),
		e.Event == "" && !f.narrow(e):
		return nil, nil
	}
	return e, nil
}

func (f Filter) during(t time.Time) bool {
	return !t.Before(f.Since) && (f.Until.IsZero() || t.Before(f.Until))
}

// rulesOut spares most lines their parsing, which takes fifty times as long.
func (f Filter) rulesOut(line []byte) bool {
	if rest, ok := bytes.CutPrefix(line, []byte(`{"time":"`)); ok {
		var t time.Time
		if stamp, _, _ := bytes.Cut(rest, []byte(`"`)); t.UnmarshalText(stamp) == nil && !f.during(t) {
			return true
		}
	}
	if bytes.IndexByte(line, '\\') >= 0 || !bytes.HasSuffix(line, []byte("}")) {
		return false
	}
	return slices.ContainsFunc([]string{strings.TrimSuffix(f.Caller, "*"), f.Subject, f.Target.ID, f.Outcome, f.Reason, f.Event}, func(text string) bool {
		return !bytes.Contains(line, []byte(text))
	})
}

// narrow drops the decisions that do not match, and reports whether the entry is still of interest.
func (f Filter) narrow(e *Entry) bool {
	whole := f.Target.Kind == 0 && f.Operation == ""
	switch {
	case f.Subject != "" && e.Subject != f.Subject:
		return false
	case e.Refused != "":
		return whole && (f.Outcome == "" || f.Outcome == Refused) && (f.Reason == "" || f.Reason == e.Refused)
	case whole && f.Outcome == "" && f.Reason == "":
		return true
	}
	kept := e.Decisions[:0]
	for _, d := range e.Decisions {
		if f.Target.Kind != 0 {
			d.Targets = slices.DeleteFunc(d.Targets, func(t string) bool { return t != f.Target.String() })
		}
		if len(d.Targets) > 0 && (f.Operation == "" || f.covers(d.Operation)) && (f.Outcome == "" || f.Outcome == d.Outcome) && (f.Reason == "" || f.Reason == d.Reason) {
			kept = append(kept, d)
		}
	}
	e.Decisions = kept
	return len(kept) > 0
}

// covers reports whether the filter's operation is name, or a pattern that fits it.
func (f Filter) covers(name string) bool {
	if name == f.Operation || !strings.Contains(f.Operation, iam.Wildcard) {
		return name == f.Operation
	}
	pattern, patternErr := iam.ParsePattern(f.Operation)
	parsed, nameErr := iam.ParsePattern(name)
	return patternErr == nil && nameErr == nil && pattern.Covers(parsed)
}

func (f Filter) picksEvent(e *Entry) bool {
	if f.Outcome != "" || f.Reason != "" {
		return false
	}
	mentioned := append(values(e.Rest), e.Subject)
	mentions := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return text != "" && slices.Contains(mentioned, text) })
	}
	return (f.Subject == "" || mentions(f.Subject, iam.Actor{Kind: iam.UserActor, ID: f.Subject}.String())) &&
		(f.Target.Kind == 0 || mentions(f.Target.String(), f.Target.ID)) &&
		(f.Operation == "" || slices.ContainsFunc(mentioned, f.covers))
}

// values returns the strings in a JSON value, at any depth, but not the names of members.
func values(value jsontext.Value) (texts []string) {
	for dec := jsontext.NewDecoder(bytes.NewBuffer(value)); ; {
		token, err := dec.ReadToken()
		if err != nil {
			return texts
		}
		if kind, read := dec.StackIndex(dec.StackDepth()); token.Kind() == '"' && (kind != '{' || read%2 == 0) {
			texts = append(texts, token.String())
		}
	}
}
