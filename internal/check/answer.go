package check

import (
	"encoding/json/v2"
	"strconv"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/admission"
	"github.com/corbel-iam/corbel/internal/clock"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// MaxReplyBytes bounds a reply, which long lists of roles can make far larger
// than its request.
const MaxReplyBytes = 64 << 20

var errReplyLimit = problem.Newf(problem.TooLarge, "the reply would be over the limit of %d bytes: ask in smaller batches", MaxReplyBytes)

// answer writes a request's reply, and its line of the decision log.
type answer struct {
	reply           []byte
	line            logLine
	allowed, denied int
	// unbounded names the inputs whose age is not known.
	unbounded []string
	// said is the last question answered at each likeness.
	said []said
	// filed is the log's entry for each decision that results has made.
	filed []*logEntry
}

// said is some operations, where in the reply their results stand, and where in filed their entries do.
type said struct {
	span              span
	start, end, first int32
	// flushes is the log line's count before them. The entries are others' once that has moved.
	flushes int32
}

func appendTarget(b []byte, t iam.Target) []byte {
	return appendEscaped(append(b, t.Kind.Prefix()...), t.ID)
}

// closeList replaces the comma after a list's last item, if it has one.
func closeList(b []byte, closer byte) []byte {
	if b[len(b)-1] == ',' {
		b = b[:len(b)-1]
	}
	return append(b, closer)
}

// write decides every question, at its standing. explainer may be nil.
func (a *answer) write(r *request, e *decide.Evaluator, explainer *explain.Explainer, ticket *admission.Ticket, standings []decide.Standing, version []byte, lag time.Duration) error {
	a.line.beginDecisions(version)
	a.said, a.filed = a.said[:0], a.filed[:0]
	if a.reply = append(a.reply, '{'); r.batch {
		a.reply = append(a.reply, `"checks":[`...)
	}
	for i := range r.targets {
		if i%stride == 0 {
			ticket.GiveWay()
		}
		if r.batch {
			a.reply = append(a.reply, '{')
		}
		if a.question(e, standings[i], r, i); explainer != nil {
			if err := a.explain(explainer, standings[i], r.operationsOf(i)); err != nil {
				return err
			}
		}
		if r.batch {
			a.reply = append(a.reply, "},"...)
		}
		if len(a.reply) > MaxReplyBytes {
			return errReplyLimit
		}
	}
	if r.batch {
		a.reply = closeList(a.reply, ']')
	}
	a.line.endDecisions()
	a.line.end()
	if a.unbounded != nil {
		a.reply = append(append(append(a.reply, `,"unbounded":["`...), strings.Join(a.unbounded, `","`)...), `"]`...)
	}
	a.reply = append(append(append(a.reply, `,"version":`...), version...), `,"lag_ms":`...)
	a.reply = append(strconv.AppendInt(a.reply, clock.LagMS(lag), 10), "}\n"...)
	return nil
}

// note counts a decision and logs it.
func (a *answer) note(d decide.Decision, operation string, target iam.Target) *logEntry {
	outcome := outcome{denied, operation, d.Reason}
	if d.Allowed() {
		outcome.name = allowed
	}
	entry := a.line.entry(outcome)
	a.file(entry, target)
	return entry
}

func (a *answer) file(entry *logEntry, target iam.Target) {
	if entry.add(target); entry.reason == "" {
		a.allowed++
	} else {
		a.denied++
	}
}

// question answers one question. Most in a page come out as an earlier one did, and their text is copied.
func (a *answer) question(e *decide.Evaluator, at decide.Standing, r *request, i int) {
	likeness, known := e.Likeness(at)
	asked := &r.spans[i]
	if !known || asked.first == asked.end {
		a.results(e, at, r.targets[i], r.operationsOf(i))
		return
	}
	for len(a.said) <= likeness {
		a.said = append(a.said, said{})
	}
	before := &a.said[likeness]
	if before.span == *asked && before.flushes == a.line.flushes {
		for _, entry := range a.filed[before.first:][:asked.end-asked.first] {
			a.file(entry, r.targets[i])
		}
		a.reply = append(a.reply, a.reply[before.start:before.end]...)
		return
	}
	*before = said{span: *asked, start: int32(len(a.reply)), first: int32(len(a.filed)), flushes: a.line.flushes}
	a.results(e, at, r.targets[i], r.operationsOf(i))
	before.end = int32(len(a.reply))
}

func (a *answer) results(e *decide.Evaluator, at decide.Standing, target iam.Target, operations []string) {
	reply := a.reply
	reply = append(reply, `"results":{`...)
	for _, operation := range operations {
		d := e.Decide(at, operation)
		entry := a.note(d, operation, target)
		a.filed = append(a.filed, entry)
		if reply = append(reply, entry.quotedOperation...); d.Allowed() {
			reply = append(appendVia(append(reply, `:{"allowed":true,"via":["`...), d), `"]},`...)
		} else {
			reply = append(append(append(reply, `:{"allowed":false,"reason":"`...), d.Reason...), `"},`...)
		}
	}
	if len(operations) == 0 {
		a.line.entry(outcome{name: rolesOnly}).add(target)
	}
	reply = append(closeList(reply, '}'), `,"roles":[`...)
	for _, role := range e.Roles(at) {
		reply = append(appendEscaped(append(reply, '"'), role), `",`...)
	}
	a.reply = closeList(reply, ']')
}

func (a *answer) explain(explainer *explain.Explainer, at decide.Standing, operations []string) error {
	a.reply = append(a.reply, `,"explanations":{`...)
	for _, operation := range operations {
		explanation, err := json.Marshal(explainer.Explain(at, operation))
		if err != nil {
			return err
		}
		a.reply = append(appendEscaped(append(a.reply, '"'), operation), `":`...)
		if a.reply = append(append(a.reply, explanation...), ','); len(a.reply) > MaxReplyBytes {
			return errReplyLimit
		}
	}
	a.reply = closeList(a.reply, '}')
	return nil
}

// appendVia appends d.Via() as the inside of a JSON string, without allocating it.
func appendVia(b []byte, d decide.Decision) []byte {
	if role := d.Right.Role; role != nil {
		b = appendEscaped(append(b, "role:"...), role.Name)
	} else {
		b = appendEscaped(append(b, "permission:"...), d.Right.Permission.String())
	}
	return appendTarget(append(b, '@'), d.On)
}
