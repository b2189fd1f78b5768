package check

import (
	"encoding/json/v2"
	"time"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// The outcomes in the decision log.
const (
	allowed   = "allowed"
	denied    = "denied"
	rolesOnly = "roles"
)

// outcome is what the targets in one entry of the log have in common.
type outcome struct {
	name, operation string
	reason          decide.Reason
}

// logLine builds a request's lines of the decision log. Decisions that differ
// only in their target share an entry, which makes a page's line less than half
// as long, and writing it is the dearest part of a batch.
type logLine struct {
	text    []byte
	entries [32]logEntry
	open    int
	flushes int32
}

type logEntry struct {
	outcome
	quotedOperation, targets []byte
}

func (l *logLine) begin(now time.Time, caller string) {
	l.text = now.UTC().AppendFormat(append(l.text, `{"time":"`...), time.RFC3339Nano)
	l.text, l.open = append(l.text, '"'), 0
	l.field("caller", caller)
}

func (l *logLine) field(name, value string) {
	l.text = append(append(append(l.text, `,"`...), name...), `":"`...)
	l.text = append(appendEscaped(l.text, value), '"')
}

// subject notes who was asked about. It never sees the credential.
func (l *logLine) subject(who *who) error {
	l.field("subject", who.named.Sub)
	if who.named.Act != nil {
		act, err := json.Marshal(who.named.Act)
		if err != nil {
			return err
		}
		l.text = append(append(l.text, `,"act":`...), act...)
	}
	if who.basis != "" {
		l.field("basis", who.basis)
	}
	if who.flaw != nil {
		l.field("credential_error", who.flaw.Error())
	}
	return nil
}

func (l *logLine) beginDecisions(version []byte) {
	l.text = append(append(append(l.text, `,"version":`...), version...), `,"decisions":[`...)
}

// entry returns the one for an outcome, which holds until the next flush.
func (l *logLine) entry(o outcome) *logEntry {
	i := 0
	for i < l.open && l.entries[i].outcome != o {
		i++
	}
	if i == len(l.entries) {
		l.flush()
		i = 0
	}
	e := &l.entries[i]
	if i == l.open {
		l.open++
		e.outcome, e.targets = o, e.targets[:0]
		e.quotedOperation = append(appendEscaped(append(e.quotedOperation[:0], '"'), o.operation), '"')
	}
	return e
}

func (e *logEntry) add(target iam.Target) {
	e.targets = append(appendTarget(append(e.targets, '"'), target), `",`...)
}

func (l *logLine) flush() {
	for i := range l.open {
		e := &l.entries[i]
		l.text = append(l.text, '{')
		if e.name != rolesOnly {
			l.text = append(append(append(l.text, `"operation":`...), e.quotedOperation...), ',')
		}
		l.text = append(append(append(l.text, `"outcome":"`...), e.name...), '"')
		if e.reason != "" {
			l.field("reason", string(e.reason))
		}
		l.text = append(closeList(append(append(l.text, `,"targets":[`...), e.targets...), ']'), "},"...)
	}
	l.open, l.flushes = 0, l.flushes+1
}

func (l *logLine) endDecisions() {
	l.flush()
	l.text = closeList(l.text, ']')
}

func (l *logLine) end() []byte {
	l.text = append(l.text, "}\n"...)
	return l.text
}
