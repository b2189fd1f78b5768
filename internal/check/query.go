package check

import (
	"bytes"
	"encoding/json/jsontext"
	"time"

	"github.com/corbel-iam/corbel/internal/admission"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
)

// MaxSubjects bounds how often a Query may change its subject.
const MaxSubjects = 1000

// Query is one request in a form other than the check's own. The Handler admits
// it, settles its freshness and its caller, and logs its decisions, as for a check.
type Query interface {
	// Parse reads the body, and returns the request's min_version or nil. The
	// body is valid until Answer returns.
	Parse(body []byte) (*iam.Version, error)
	// Answer returns the JSON of the reply.
	Answer(*Session) ([]byte, error)
}

// Session is one version of the state, as one caller may ask about it.
type Session struct {
	// Version is JSON that must not be changed. It and Lag are those of the last Ask,
	// since each subject is read from another store by itself.
	Version jsontext.Value
	Lag     time.Duration
	// Unbounded names the inputs whose age Lag does not bound.
	Unbounded []string

	handler  *Handler
	x        *exchange
	view     source.View
	caller   *source.Caller
	subjects int
}

// Subject is the subject of a Query. With neither a credential nor a chain
// assertion, the query is an inspection.
type Subject struct {
	Credential      *string `json:"credential,omitzero"`
	ChainAssertion  *string `json:"chain_assertion,omitzero"`
	Sub             string  `json:"sub,omitzero"`
	iam.ChainClaims `json:",embed"`
}

// Question is one operation on one target.
type Question struct {
	Target    iam.Target
	Operation string
}

// Outcome is the answer to a Question.
type Outcome struct {
	decide.Decision
	// UserID is whom the credential names; "" if it does not verify.
	UserID string
	// Roles is valid until the next Ask.
	Roles []string
}

// Ask decides questions in order, for as long as take returns true. If any lies
// outside the caller's range it decides none.
func (s *Session) Ask(subject Subject, questions []Question, take func(Outcome) bool) error {
	x := s.x
	x.targets = x.targets[:0]
	for _, q := range questions {
		if err := checkSize(q); err != nil {
			return err
		}
		x.targets = append(x.targets, q.Target)
	}
	if x.decisions += len(questions); x.decisions > MaxDecisions {
		return ErrTooManyDecisions
	}
	if err := s.setSubject(subject); err != nil {
		return err
	}
	who, standings, err := s.handler.begin(x, s.view, s.caller)
	if err != nil {
		return err
	}
	if s.Version, s.Lag, s.Unbounded = x.version, x.lag, x.unbounded; x.joined {
		s.Version = bytes.Clone(x.version) // the next subject has its own
	}
	x.line.beginDecisions(s.Version)
	for i, q := range questions {
		d := x.evaluator.Decide(standings[i], q.Operation)
		if x.note(d, q.Operation, q.Target); !take(Outcome{d, who.subject.Sub, x.evaluator.Roles(standings[i])}) {
			break
		}
	}
	x.line.endDecisions()
	x.line.end()
	return nil
}

// ErrTooManyDecisions refuses a request of more than MaxDecisions.
var ErrTooManyDecisions = overLimit("the request", MaxDecisions, "decisions")

func checkSize(q Question) error {
	if len(q.Operation) > iam.MaxIDBytes || len(q.Target.ID) > iam.MaxIDBytes {
		return overLimit("an id or an operation", iam.MaxIDBytes, "bytes")
	}
	return nil
}

// setSubject puts a subject where a check's own would be.
func (s *Session) setSubject(subject Subject) error {
	x := s.x
	x.credential, x.asserted, x.sub, x.claims = nil, subject.ChainAssertion != nil, subject.Sub, subject.ChainClaims
	for _, text := range [...]*string{subject.Credential, subject.ChainAssertion} {
		if text != nil && x.credential != nil {
			return problem.New(problem.BadRequest, "subject has both credential and chain_assertion")
		} else if text != nil {
			x.credential = append([]byte{}, *text...)
		}
	}
	x.inspect = x.credential == nil
	s.subjects++
	x.ticket.Weigh(s.subjects * admission.RequestCost)
	switch {
	case s.subjects > MaxSubjects:
		return overLimit("the request", MaxSubjects, "changes of subject")
	case len(x.credential) > credential.MaxBytes:
		return overLimit("credential", credential.MaxBytes, "bytes")
	case len(x.sub) > iam.MaxIDBytes:
		return overLimit("the subject's id", iam.MaxIDBytes, "bytes")
	case max(len(x.claims.Act), len(x.claims.Delegation), len(x.claims.Restrictions)) > maxValueBytes:
		return overLimit("a member of the chain", maxValueBytes, "bytes")
	}
	return nil
}
