package route

import (
	"cmp"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// Query returns the parameters, each of which must be known and given once.
func (c *Call) Query(known ...string) (url.Values, error) {
	query, err := url.ParseQuery(c.R.URL.RawQuery)
	if err != nil {
		return nil, problem.Newf(problem.BadRequest, "malformed query: %v", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) {
			return nil, problem.Newf(problem.BadRequest, "unknown parameter %.80q: this route takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(values) > 1 {
			return nil, problem.Newf(problem.BadRequest, "the parameter %q is given twice", name)
		}
	}
	return query, nil
}

// maxFormBytes holds the longest token, and restrictions as long.
const maxFormBytes = 128 << 10

// Form returns a form-encoded body, as OAuth reads it: a parameter with no value
// is absent, and none but those in lists may be given twice.
func (c *Call) Form(lists ...string) (url.Values, error) {
	if mediaType, _, _ := mime.ParseMediaType(c.R.Header.Get("Content-Type")); mediaType != "application/x-www-form-urlencoded" {
		return nil, problem.New(problem.BadRequest, "the body must be application/x-www-form-urlencoded")
	}
	if c.R.URL.RawQuery != "" {
		return nil, problem.New(problem.BadRequest, "parameters go in the body, where no log records them")
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.W, c.R.Body, maxFormBytes))
	if err != nil {
		return nil, BodyError(err)
	}
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return nil, problem.New(problem.BadRequest, "the body is not well-formed form encoding") // the cause would quote it
	}
	for name, values := range form {
		if form[name] = slices.DeleteFunc(values, func(v string) bool { return v == "" }); len(form[name]) > 1 && !slices.Contains(lists, name) {
			return nil, problem.Newf(problem.BadRequest, "the parameter %.40q is given twice", name)
		}
	}
	return form, nil
}

// BearerToken returns the credential in an Authorization header.
func BearerToken(authorization string) (string, error) {
	scheme, token, _ := strings.Cut(authorization, " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return "", problem.New(problem.Unauthenticated, "send a credential in the header Authorization: Bearer")
	}
	return token, nil
}

// Bearer returns the request's credential.
func (c *Call) Bearer() (string, error) { return BearerToken(c.R.Header.Get("Authorization")) }

// VersionHeader carries, as JSON, the version that a reply was read or written at.
const VersionHeader = "X-Corbel-Version"

// SetVersion sets VersionHeader.
func (c *Call) SetVersion(version iam.Version) { c.W.Header().Set(VersionHeader, version.String()) }
