package check

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// maxReplyBytes bounds a reply, which long lists of roles can make far larger
// than its request.
const maxReplyBytes = 64 << 20

// answer writes a request's reply and its line of the decision log side by side.
type answer struct {
	reply, line     []byte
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

// beginLine starts a line of the decision log.
func (a *answer) beginLine(now time.Time, caller string) {
	a.line = now.UTC().AppendFormat(append(a.line[:0], `{"time":"`...), time.RFC3339Nano)
	a.line = append(appendEscaped(append(a.line, `","caller":"`...), caller), '"')
}

func (a *answer) logField(name, value string) {
	a.line = append(append(append(a.line, `,"`...), name...), `":"`...)
	a.line = append(appendEscaped(a.line, value), '"')
}

// logSubject notes who was asked about. It never sees the credential.
func (a *answer) logSubject(who *who) error {
	a.logField("subject", who.named.Sub)
	if who.named.Act != nil {
		act, err := json.Marshal(who.named.Act)
		if err != nil {
			return err
		}
		a.line = append(append(a.line, `,"act":`...), act...)
	}
	if who.basis != "" {
		a.logField("basis", who.basis)
	}
	if who.flaw != nil {
		a.logField("credential_error", who.flaw.Error())
	}
	return nil
}

// write decides every question, at its standing.
func (a *answer) write(r *request, e *decide.Evaluator, standings []decide.Standing, version []byte, lag time.Duration) error {
	a.allowed, a.denied = 0, 0
	a.line = append(append(append(a.line, `,"version":`...), version...), `,"decisions":[`...)
	a.reply = append(a.reply[:0], '{')
	if r.batch {
		a.reply = append(a.reply, `"checks":[`...)
		for i, q := range r.questions {
			a.reply = append(a.reply, '{')
			a.question(e, standings[i], q.target, r.operationsOf(q))
			if a.reply = append(a.reply, "},"...); len(a.reply) > maxReplyBytes {
				return problem.Newf(problem.TooLarge, "the reply would be over the limit of %d bytes: ask in smaller batches", maxReplyBytes)
			}
		}
		a.reply = closeList(a.reply, ']')
	} else {
		a.question(e, standings[0], r.questions[0].target, r.operations)
	}
	a.line = append(closeList(a.line, ']'), "}\n"...)
	a.reply = append(append(append(a.reply, `,"version":`...), version...), `,"lag_ms":`...)
	a.reply = append(strconv.AppendInt(a.reply, (lag+time.Millisecond-1).Milliseconds(), 10), "}\n"...)
	return nil
}

func (a *answer) question(e *decide.Evaluator, at decide.Standing, target iam.Target, operations []string) {
	reply, line := a.reply, a.line
	reply = append(reply, `"results":{`...)
	for _, operation := range operations {
		start := len(reply) + 1
		reply = appendEscaped(append(reply, '"'), operation)
		line = append(appendTarget(append(line, `{"target":"`...), target), `","operation":"`...)
		line = append(line, reply[start:]...)
		if d := e.Decide(at, operation); d.Allowed() {
			a.allowed++
			reply = append(appendVia(append(reply, `":{"allowed":true,"via":["`...), d), `"]},`...)
			line = append(line, `","outcome":"allowed"},`...)
		} else {
			a.denied++
			reply = append(append(append(reply, `":{"allowed":false,"reason":"`...), d.Reason...), `"},`...)
			line = append(append(append(line, `","outcome":"denied","reason":"`...), d.Reason...), `"},`...)
		}
	}
	if len(operations) == 0 {
		line = append(appendTarget(append(line, `{"target":"`...), target), `","outcome":"roles"},`...)
	}
	reply = append(closeList(reply, '}'), `,"roles":[`...)
	for _, role := range e.Roles(at) {
		reply = append(appendEscaped(append(reply, '"'), role), `",`...)
	}
	a.reply, a.line = closeList(reply, ']'), line
}

func appendVia(b []byte, d decide.Decision) []byte {
	if role := d.Right.Role; role != nil {
		b = appendEscaped(append(b, "role:"...), role.Name)
	} else {
		b = appendEscaped(append(b, "permission:"...), d.Right.Permission.String())
	}
	return appendTarget(append(b, '@'), d.On)
}
