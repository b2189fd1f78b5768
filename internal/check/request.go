package check

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// Limits on a request. A check with no operations counts as one decision.
const (
	MaxBodyBytes = 4 << 20
	MaxDecisions = 10_000
	// Of the members that have no fixed shape: the chain and min_version.
	maxValueBytes = 32 << 10
	maxValueDepth = 32
)

// request is a parsed body. Its byte slices point into the body.
type request struct {
	credential []byte // nil if absent
	sub        string
	claims     iam.ChainClaims
	minVersion *iam.Version
	batch      bool
	questions  []question
	operations []string // of all the questions
}

// question is one target with its operations.
type question struct {
	target     iam.Target
	first, end int
}

func (r *request) operationsOf(q question) []string { return r.operations[q.first:q.end] }

// parser reads requests token by token, which costs a fraction of reflection.
// Its first error sticks, and ends every loop.
type parser struct {
	request
	dec       jsontext.Decoder
	input     bytes.Buffer
	text      string // the body; strings are cut from it
	decisions int
	err       error
}

// The members of each object. A member's position is its bit in a set.
var (
	requestMembers  = []string{"subject", "target", "operations", "checks", "min_version"}
	questionMembers = []string{"target", "operations"}
	subjectMembers  = []string{"credential", "sub", "act", "delegation_context", "restrictions"}
	targetMembers   = []string{"project_id", "domain_id", "system"}
)

// Repeated members are caught by next, more cheaply than by the decoder.
var decoderOptions = jsontext.AllowDuplicateNames(true)

func (p *parser) parse(body []byte) error {
	p.request = request{questions: p.questions[:0], operations: p.operations[:0]}
	p.input, p.text, p.decisions, p.err = *bytes.NewBuffer(body), string(body), 0, nil
	p.dec.Reset(&p.input, decoderOptions)

	var single question
	var hasSubject, hasSingle bool
	for o := p.object("the request", requestMembers); p.next(&o); {
		switch o.member {
		case "subject":
			hasSubject = true
			p.subject()
		case "min_version":
			p.version()
		case "checks":
			p.batch = true
			p.checks()
		default:
			hasSingle = true
			p.questionMember(&single, o.member)
		}
	}
	switch _, err := p.dec.ReadToken(); {
	case p.err != nil:
	case !errors.Is(err, io.EOF):
		p.bad("malformed JSON: something follows the request")
	case !hasSubject:
		p.bad("subject is required")
	case p.batch && hasSingle:
		p.bad("give either checks, or target and operations")
	case !p.batch:
		p.add(single)
	}
	return p.err
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *parser) bad(detail string) { p.fail(problem.New(problem.BadRequest, detail)) }

func (p *parser) tooLarge(what string, limit int, unit string) {
	p.fail(problem.Newf(problem.TooLarge, "%s is over the limit of %d %s", what, limit, unit))
}

func (p *parser) token() jsontext.Kind {
	token, err := p.dec.ReadToken()
	if errors.Is(err, io.EOF) {
		p.bad("the body is empty")
	} else if err != nil {
		p.bad(iam.ExplainJSON(err).Error())
	}
	return token.Kind()
}

// object is the state of a loop over an object's members.
type object struct {
	what    string
	members []string
	seen    uint
	member  string
}

func (p *parser) object(what string, members []string) object {
	if p.token() != '{' {
		p.bad(what + " must be an object")
	}
	return object{what: what, members: members}
}

func (p *parser) next(o *object) bool {
	if !p.more('}') {
		return false
	}
	o.member = p.string("a member's name", iam.MaxIDBytes)
	switch i := slices.Index(o.members, o.member); {
	case i < 0:
		p.fail(problem.Newf(problem.BadRequest, "%s has the unknown member %.80q", o.what, o.member))
	case o.seen&(1<<i) != 0:
		p.fail(problem.Newf(problem.BadRequest, "%s has the member %q twice", o.what, o.member))
	default:
		o.seen |= 1 << i
	}
	return p.err == nil
}

// more reports whether the open object or array goes on, and closes it if not.
func (p *parser) more(closer jsontext.Kind) bool {
	if p.err != nil {
		return false
	}
	if p.dec.PeekKind() != closer {
		return true
	}
	p.token()
	return false
}

func (p *parser) string(what string, limit int) string {
	if p.dec.PeekKind() != '"' {
		p.token()
		p.bad(what + " must be a string")
		return ""
	}
	raw, err := p.dec.ReadValue()
	if err != nil {
		p.bad(iam.ExplainJSON(err).Error())
		return ""
	}
	end := int(p.dec.InputOffset())
	s := p.text[end-len(raw)+1 : end-1]
	if strings.IndexByte(s, '\\') >= 0 {
		unquoted, _ := jsontext.AppendUnquote(nil, raw) // the decoder has checked it
		s = string(unquoted)
	}
	if len(s) > limit {
		p.tooLarge(what, limit, "bytes")
	}
	return s
}

// value reads a member of any shape, within bounds.
func (p *parser) value(what string) jsontext.Value {
	start, depth := p.dec.InputOffset(), p.dec.StackDepth()
	for p.token(); p.err == nil; p.token() {
		switch {
		case p.dec.StackDepth()-depth > maxValueDepth:
			p.fail(problem.Newf(problem.BadRequest, "%s is nested more than %d deep", what, maxValueDepth))
		case p.dec.InputOffset()-start > maxValueBytes:
			p.tooLarge(what, maxValueBytes, "bytes")
		case p.dec.StackDepth() == depth:
			value := jsontext.Value(strings.TrimLeft(p.text[start:p.dec.InputOffset()], ": \t\r\n"))
			if !value.IsValid() {
				p.bad(what + " has a member twice")
			}
			return value
		}
	}
	return nil
}

func (p *parser) subject() {
	for o := p.object("subject", subjectMembers); p.next(&o); {
		switch o.member {
		case "credential":
			p.credential = []byte(p.string("credential", credential.MaxBytes))
		case "sub":
			p.sub = p.string("sub", iam.MaxIDBytes)
		case "act":
			p.claims.Act = p.value(o.member)
		case "delegation_context":
			p.claims.Delegation = p.value(o.member)
		default:
			p.claims.Restrictions = p.value(o.member)
		}
	}
}

func (p *parser) version() {
	raw := p.value("min_version")
	if p.err != nil {
		return
	}
	if err := json.Unmarshal(raw, &p.minVersion, json.RejectUnknownMembers(true)); err != nil {
		p.bad("min_version must be a version that a write or a check returned: " + iam.ExplainJSON(err).Error())
	}
}

func (p *parser) checks() {
	if p.token() != '[' {
		p.bad("checks must be a list")
	}
	for p.more(']') {
		var q question
		for o := p.object("a check", questionMembers); p.next(&o); {
			p.questionMember(&q, o.member)
		}
		p.add(q)
	}
}

func (p *parser) questionMember(q *question, member string) {
	if member == "target" {
		q.target = p.target()
		return
	}
	q.first = len(p.operations)
	switch p.token() {
	case '[':
		for p.more(']') {
			p.operations = append(p.operations, p.string("an operation", iam.MaxIDBytes))
			p.count()
		}
	case 'n': // how many encoders write an empty list
	default:
		p.bad("operations must be a list")
	}
	// Results are keyed by operation, so one that is asked twice is answered once.
	if asked := p.operations[q.first:]; len(asked) > 1 {
		p.operations = p.operations[:q.first+len(distinct(asked))]
	}
	q.end = len(p.operations)
}

// distinct drops repeats in place, and keeps the order.
func distinct(names []string) []string {
	const scanUpTo = 16
	kept := names[:0]
	var seen map[string]bool
	if len(names) > scanUpTo {
		seen = make(map[string]bool, len(names))
	}
	for _, name := range names {
		if seen[name] || seen == nil && slices.Contains(kept, name) {
			continue
		}
		if kept = append(kept, name); seen != nil {
			seen[name] = true
		}
	}
	return kept
}

func (p *parser) count() {
	if p.decisions++; p.decisions > MaxDecisions {
		p.tooLarge("the request", MaxDecisions, "decisions")
	}
}

func (p *parser) add(q question) {
	if q.target.Kind == 0 {
		p.bad(`a target is required: {"project_id":ID}, {"domain_id":ID} or {"system":"all"}`)
	}
	if q.first == q.end {
		p.count()
	}
	p.questions = append(p.questions, q)
}

func (p *parser) target() (t iam.Target) {
	for o := p.object("target", targetMembers); p.next(&o); {
		if t.Kind != 0 {
			p.bad("target names more than one of project_id, domain_id and system")
		}
		switch id := p.string(o.member, iam.MaxIDBytes); {
		case o.member == "system" && id == "all":
			t = iam.System
		case o.member == "system":
			p.bad(`system must be "all"`)
		case id == "":
			p.bad(o.member + " is empty")
		case o.member == "project_id":
			t = iam.Target{Kind: iam.ProjectTarget, ID: id}
		default:
			t = iam.Target{Kind: iam.DomainTarget, ID: id}
		}
	}
	return t
}
