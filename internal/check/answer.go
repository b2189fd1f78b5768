package check

import (
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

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
}

// said is some operations, and where in the reply their results stand.
type said struct {
	span       span
	start, end int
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
func (a *answer) write(r *request, e *decide.Evaluator, explainer *explain.Explainer, standings []decide.Standing, version []byte, lag time.Duration) error {
	a.line.beginDecisions(version)
	a.said = a.said[:0]
	if a.reply = append(a.reply, '{'); r.batch {
		a.reply = append(a.reply, `"checks":[`...)
	}
	for i, target := range r.targets {
		if r.batch {
			a.reply = append(a.reply, '{')
		}
		if a.question(e, standings[i], target, r.operationsOf(i), r.spans[i]); explainer != nil {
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

// note counts a decision and logs it. It returns the operation as a JSON string.
func (a *answer) note(d decide.Decision, operation string, target iam.Target) []byte {
	outcome := outcome{denied, operation, d.Reason}
	if d.Allowed() {
		outcome.name = allowed
		a.allowed++
	} else {
		a.denied++
	}
	return a.line.add(outcome, target)
}

// question answers one question. Most in a page come out as an earlier one did, and their text is copied.
func (a *answer) question(e *decide.Evaluator, at decide.Standing, target iam.Target, operations []string, asked span) {
	likeness, known := e.Likeness(at)
	if !known || len(operations) == 0 {
		a.results(e, at, target, operations)
		return
	}
	for len(a.said) <= likeness {
		a.said = append(a.said, said{})
	}
	if before := a.said[likeness]; before.span == asked {
		for _, operation := range operations {
			a.note(e.Decide(at, operation), operation, target)
		}
		a.reply = append(a.reply, a.reply[before.start:before.end]...)
		return
	}
	start := len(a.reply)
	a.results(e, at, target, operations)
	a.said[likeness] = said{asked, start, len(a.reply)}
}

func (a *answer) results(e *decide.Evaluator, at decide.Standing, target iam.Target, operations []string) {
	reply := a.reply
	reply = append(reply, `"results":{`...)
	for _, operation := range operations {
		d := e.Decide(at, operation)
		if reply = append(reply, a.note(d, operation, target)...); d.Allowed() {
			reply = append(appendVia(append(reply, `:{"allowed":true,"via":["`...), d), `"]},`...)
		} else {
			reply = append(append(append(reply, `:{"allowed":false,"reason":"`...), d.Reason...), `"},`...)
		}
	}
	if len(operations) == 0 {
		a.line.add(outcome{name: rolesOnly}, target)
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
