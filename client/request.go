package client

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/corbel-iam/corbel/internal/iam"
)

// The check API's path and limits. A test holds them to the server's, whose
// package is too heavy to import.
const (
	checkPath          = "/v4/authz/check"
	maxDecisions       = 10_000
	maxBodyBytes       = 4 << 20
	maxReplyBytes      = 64 << 20
	maxCredentialBytes = 32 << 10
)

// request is one call of the check API, with a check for each question.
type request struct {
	who        Subject
	questions  []Question
	minVersion Version
}

// probe asks nothing, and is refused whenever a check would be.
var probe = request{who: Token("")}

var errBodyLimit = fmt.Errorf("the request would be over the limit of %d bytes", maxBodyBytes)

func (r *request) appendBody(b []byte) ([]byte, *Refusal) {
	b = append(append(append(b, `{"subject":{"`...), r.who.kind...), `":`...)
	b = append(appendString(b, *r.who.secret), `},"checks":[`...)
	for i, q := range r.questions {
		if err := q.validate(); err != nil {
			return b, failure(BadRequest, err)
		}
		if i > 0 {
			b = append(b, ',')
		}
		switch place := q.Target.place; place.Kind {
		case iam.ProjectTarget:
			b = appendString(append(b, `{"target":{"project_id":`...), place.ID)
		case iam.DomainTarget:
			b = appendString(append(b, `{"target":{"domain_id":`...), place.ID)
		default:
			b = append(b, `{"target":{"system":"all"`...)
		}
		b = append(appendString(append(b, `},"operations":[`...), q.Operation), "]}"...)
	}
	if b = append(b, ']'); !r.minVersion.IsZero() {
		b = append(append(b, `,"min_version":`...), r.minVersion.text...)
	}
	if b = append(b, '}'); len(b) > maxBodyBytes {
		return b, failure(TooLarge, errBodyLimit)
	}
	return b, nil
}

func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // fails only for invalid UTF-8, which is ruled out
	return b
}

func (q Question) validate() error {
	if err := checkID(q.Target.place.ID); err != nil && q.Target != System() {
		return fmt.Errorf("a target's id %w", err)
	}
	if err := checkID(q.Operation); err != nil {
		return fmt.Errorf("an operation %w", err)
	}
	return nil
}

// checkID also rules out bytes that JSON would replace, which would make it another id.
func checkID(id string) error {
	if !utf8.ValidString(id) {
		return errors.New("is not UTF-8")
	}
	return iam.CheckID(id)
}
