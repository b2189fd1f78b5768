package console

import (
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// view is all that a template can reach: no service, setting, cookie or token.
// Its fields are the visit's, and Data is the page's own.
type view[Data any] struct {
	helpers
	URL         string
	By          *tenant.Principal
	Problem     *problem.Problem
	Secret      string
	CheckedSpec *eval.Validation
	CheckedFile *eval.Imported
	Data        Data
}

// helpers is the methods of a visit that templates call.
type helpers interface {
	forms
	addresses
	framing
	offers
	wording
}

type forms interface {
	CSRF() string
	Field(name string) string
	Asked(name string) string
	Kept(name, otherwise string) string
	InviteToken() string
}

type addresses interface {
	Link(parts ...string) string
	In(parts ...string) string
	With(name, value string) string
	Pager(after string) pager
	StartLink() string
}

type framing interface {
	Theme() string
	Notice() string
	Sidebar() []group
	Workspaces() ([]badge, error)
}

type offers interface {
	Can(operation string) (bool, error)
	ManagesKeys() bool
	Rotates(key tenant.Key) bool
}

type wording interface {
	Person(subject, email string) string
	Starter(subject string) string
	Deeds() [][2]string
	Deed(action string) string
	About(e tenant.TrailEntry) string
	Segments(s eval.Summary) []segment
}
