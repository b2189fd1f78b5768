package check

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// MaxReplyBytes bounds a reply, which long lists of roles can make far larger
// than its request.
const MaxReplyBytes = 64 << 20

// answer writes a request's reply, and its line of the decision log.
type answer struct {
	reply           []byte
	line            logLine
	allowed, denied int
}

// appendEscaped appends s as the inside of a JSON string.
func appendEscaped(b []byte, s string) []byte {
	for i := range len(s) {
		if !plain[s[i]] {
			quoted, _ := jsontext.AppendQuote(nil, s) // invalid UTF-8 is replaced
			return append(b, quoted[1:len(quoted)-1]...)
		}
	}
	return append(b, s...)
}

// plain marks the bytes that JSON never needs escaped or checked.
var plain = func() (table [256]bool) {
	for c := ' '; c < 0x7f; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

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

// write decides every question, at its standing.
func (a *answer) write(r *request, e *decide.Evaluator, standings []decide.Standing, version []byte, lag time.Duration) error {
	a.line.beginDecisions(version)
	a.reply = append(a.reply, '{')
	if r.batch {
		a.reply = append(a.reply, `"checks":[`...)
		for i, target := range r.targets {
			a.reply = append(a.reply, '{')
			a.question(e, standings[i], target, r.operationsOf(i))
			if a.reply = append(a.reply, "},"...); len(a.reply) > MaxReplyBytes {
				return problem.Newf(problem.TooLarge, "the reply would be over the limit of %d bytes: ask in smaller batches", MaxReplyBytes)
			}
		}
		a.reply = closeList(a.reply, ']')
	} else {
		a.question(e, standings[0], r.targets[0], r.operations)
	}
	a.line.endDecisions()
	a.reply = append(append(append(a.reply, `,"version":`...), version...), `,"lag_ms":`...)
	a.reply = append(strconv.AppendInt(a.reply, (lag+time.Millisecond-1).Milliseconds(), 10), "}\n"...)
	return nil
}

func (a *answer) question(e *decide.Evaluator, at decide.Standing, target iam.Target, operations []string) {
	reply := a.reply
	reply = append(reply, `"results":{`...)
	for _, operation := range operations {
		d := e.Decide(at, operation)
		outcome := outcome{denied, operation, d.Reason}
		if d.Allowed() {
			outcome.name = allowed
		}
		reply = append(reply, a.line.add(outcome, target)...)
		if d.Allowed() {
			a.allowed++
			reply = append(appendVia(append(reply, `:{"allowed":true,"via":["`...), d), `"]},`...)
		} else {
			a.denied++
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

func appendVia(b []byte, d decide.Decision) []byte {
	if role := d.Right.Role; role != nil {
		b = appendEscaped(append(b, "role:"...), role.Name)
	} else {
		b = appendEscaped(append(b, "permission:"...), d.Right.Permission.String())
	}
	return appendTarget(append(b, '@'), d.On)
}
