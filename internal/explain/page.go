package explain

import (
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source"
)

// MaxExamined bounds the candidates that one page looks at. A page that reaches
// it is short, or even empty, and says that more may follow.
const MaxExamined = 10_000

// Search asks for a page of those who may do an operation, or of where one may.
type Search struct {
	Walk      source.Walk
	Operation string
	// Range is the caller's.
	Range iam.TargetSet
	Now   iam.Instant
	// After is the Next of the page before, or "".
	After string
	Limit int
	// Pad may be nil.
	Pad *Pad
	// Mirror is set if the state has a routing.
	Mirror Mirror
}

// Found is one allowed decision.
type Found struct {
	UserID string
	Target iam.Target
	decide.Decision
}

// Page is part of a listing.
type Page struct {
	Found []Found
	// Next is "" if the listing is complete.
	Next string
	// Private means that Next names a candidate that was denied.
	Private  bool
	Examined int

	limit int
	last  string
}

// offer takes the decision on the candidate with a key, and reports whether there is room for more.
func (p *Page) offer(key string, f Found) bool {
	if f.Allowed() && len(p.Found) == p.limit || p.Examined == MaxExamined {
		p.Next = p.last
		return false
	}
	// A full page ends at its last item, so that its cursor tells of nothing that was denied.
	if p.Examined++; len(p.Found) < p.limit {
		p.last, p.Private = key, !f.Allowed()
	}
	if f.Allowed() {
		p.Found = append(p.Found, f)
	}
	return true
}
