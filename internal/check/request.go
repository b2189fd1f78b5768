package check

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Limits on a request. A check with no operations counts as one decision.
const (
	MaxBodyBytes = 4 << 20
	MaxDecisions = 10_000
	// Of the members that have no fixed shape: the chain and min_version.
	maxValueBytes = 32 << 10
	maxValueDepth = 32
)

// request is a parsed body. Its strings and slices point into the body, whose
// memory is reused: whatever outlives the request must copy them.
type request struct {
	credential []byte // nil if absent
	asserted   bool   // credential is a chain assertion
	sub        string
	claims     iam.ChainClaims
	minVersion *iam.Version
	batch      bool
	explained  bool
	// Each question is a target and a span of the operations.
	targets    []iam.Target
	spans      []span
	operations []string
}

// A span's weight is the decisions that it counts as.
type span struct{ first, end, weight int32 }

func (r *request) operationsOf(question int) []string {
	return r.operations[r.spans[question].first:r.spans[question].end]
}

// parser reads requests. Its first error sticks, and ends every loop.
//
// It runs on jx, which reads a batch in a third of the time that JSON v2 takes,
// but checks neither Unicode nor repeated members; those checks are here.
type parser struct {
	request
	dec       jx.Decoder
	page      page
	decisions int
	err       error
}

// The members of each object. A member's position is its bit in a set.
var (
	requestMembers  = []string{"subject", "target", "operations", "checks", "min_version"}
	inspectMembers  = append(slices.Clone(requestMembers), "explain")
	questionMembers = []string{"target", "operations"}
	subjectMembers  = []string{"credential", "sub", "act", "delegation_context", "restrictions", "chain_assertion"}
	targetMembers   = []string{"project_id", "domain_id", "system"}
)

type question struct {
	target iam.Target
	span
}

func (p *parser) parse(body []byte, inspect bool) error {
	if p.page.fold(body) && p.parseWhole(p.page.folded, inspect) == nil && p.unfold() {
		return nil
	}
	return p.parseWhole(body, inspect)
}

func (p *parser) parseWhole(body []byte, inspect bool) error {
	p.request = request{targets: p.targets[:0], spans: p.spans[:0], operations: p.operations[:0]}
	p.decisions, p.err = 0, nil
	p.dec.ResetBytes(body)
	if !utf8.Valid(body) || bytes.Contains(body, []byte(`\u`)) && !jsontext.Value(body).IsValid(jsontext.AllowDuplicateNames(true)) {
		p.bad("malformed JSON, or text that is not Unicode")
	}
	var single question
	var hasSubject, hasSingle, hasExplain bool
	members := requestMembers
	if inspect {
		members = inspectMembers
	}
	for o := p.object("the request", members); p.next(&o); {
		switch o.member {
		case "subject":
			hasSubject = true
			p.subject()
		case "min_version":
			p.version()
		case "explain":
			var err error
			hasExplain = true
			if p.explained, err = p.dec.Bool(); err != nil {
				p.bad("explain must be true or false")
			}
		case "checks":
			p.batch = true
			p.checks()
		default:
			hasSingle = true
			p.questionMember(&single, o.member)
		}
	}
	switch {
	case p.err != nil:
	case p.dec.Skip() != io.EOF: //nolint:errorlint // a wrapped EOF is a value cut short
		p.bad("malformed JSON: something follows the request")
	case !hasSubject:
		p.bad("subject is required")
	case p.batch && hasSingle:
		p.bad("give either checks, or target and operations")
	case !p.batch:
		p.add(single)
		p.explained = p.explained || inspect && !hasExplain
	}
	return p.err
}

// parseTarget reads a target that stands alone. Its id points into text.
func parseTarget(text jsontext.Value) (iam.Target, error) {
	var p parser
	var q question
	if p.dec.ResetBytes(text); len(text) > 0 {
		q.target = p.target()
	}
	p.add(q)
	return q.target, p.err
}

func (p *parser) subject() {
	for o := p.object("subject", subjectMembers); p.next(&o); {
		switch o.member {
		case "credential", "chain_assertion":
			if p.asserted = o.member != "credential"; p.credential != nil {
				p.bad("subject has both credential and chain_assertion")
			}
			if p.credential = p.bytes(o.member, credential.MaxBytes); p.credential == nil {
				p.credential = []byte{}
			}
		case "sub":
			p.sub = p.string(o.member)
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
	} else if p.minVersion != nil && len(p.minVersion.Positions()) == 0 {
		p.bad("min_version names no position")
	}
}

func (p *parser) checks() {
	for list := p.list("checks"); p.more(&list); {
		var q question
		for o := p.object("a check", questionMembers); p.next(&o); {
			p.questionMember(&q, o.member)
		}
		p.add(q)
	}
}

func (p *parser) questionMember(q *question, member string) {
	switch {
	case member == "target":
		q.target = p.target()
		return
	case p.dec.Next() == jx.Null: // how many encoders write an empty list
		p.check(p.dec.Null())
		return
	}
	q.first = int32(len(p.operations))
	for list := p.list(member); p.more(&list); {
		p.operations = append(p.operations, p.string("an operation"))
		p.count(q)
	}
	// Results are keyed by operation, so one that is asked twice is answered once.
	if asked := p.operations[q.first:]; len(asked) > 1 {
		p.operations = p.operations[:int(q.first)+len(distinct(asked))]
	}
	// A check that asks what the one before did shares its span, by which answers are told alike.
	if n := len(p.spans); n > 0 && slices.Equal(p.operations[q.first:], p.operationsOf(n-1)) {
		p.operations, q.first, q.end = p.operations[:q.first], p.spans[n-1].first, p.spans[n-1].end
	} else {
		q.end = int32(len(p.operations))
	}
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

func (p *parser) count(q *question) {
	q.weight++
	if p.decisions++; p.decisions > MaxDecisions {
		p.fail(ErrTooManyDecisions)
	}
}

func (p *parser) add(q question) {
	if q.target.Kind == 0 {
		p.bad(`a target is required: {"project_id":ID}, {"domain_id":ID} or {"system":"all"}`)
	}
	if q.first == q.end {
		p.count(&q)
	}
	p.targets, p.spans = append(p.targets, q.target), append(p.spans, q.span)
}

func (p *parser) target() (t iam.Target) {
	for o := p.object("target", targetMembers); p.next(&o); {
		if t.Kind != 0 {
			p.bad("target names more than one of project_id, domain_id and system")
		}
		switch id := p.string(o.member); {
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
