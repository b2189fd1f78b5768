// Package forwardauth answers the subrequest with which a reverse proxy asks
// whether to let a request through.
//
// What to ask comes from the URL, which the proxy's configuration fixes. Only the
// credential, a version to wait for, and the target where the URL says so, come from
// the client's headers.
package forwardauth

import (
	"cmp"
	"encoding/json/v2"
	"net/http"
	"net/url"
	"strings"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/iam/targetheader"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Path is the route. It takes any method, since some proxies repeat their client's.
const Path = "/v4/authz/forward-auth"

// The headers of a reply, beside route.VersionHeader.
const (
	UserHeader    = "X-Corbel-User"
	RolesHeader   = "X-Corbel-Roles"
	TargetHeader  = "X-Corbel-Target"
	ReasonHeader  = "X-Corbel-Reason"
	RefusalHeader = "X-Corbel-Refusal"
)

// fromHeader, as the target, lets the client name it.
const fromHeader = "header"

// Register adds the route.
func Register(mux route.Mux, checks *check.Handler) {
	mux.HandleFunc(Path, func(w http.ResponseWriter, r *http.Request) {
		q := &query{request: r}
		w.Header().Set("Cache-Control", "no-store")
		checks.Serve(r.Context(), check.Call{Connection: svid.ConnectionOf(r), Path: Path, Query: q, Body: http.NoBody}, func(reply check.Reply) {
			if reply.Refusal != nil {
				refuse(w.Header(), &reply)
			} else {
				reply.Status = q.describe(w.Header())
			}
			reply.Write(w)
		})
	})
}

// refuse keeps a refusal from passing for a denial: to a proxy, that is what a 403 means.
func refuse(header http.Header, reply *check.Reply) {
	p := *reply.Refusal
	header.Set(RefusalHeader, string(p.Code))
	if p.Status == http.StatusForbidden {
		p.Status, p.Title = http.StatusInternalServerError, http.StatusText(http.StatusInternalServerError)
		reply.Status, reply.Body = p.Status, p.JSON()
	}
}

// query implements check.Query.
type query struct {
	request  *http.Request
	token    string
	question check.Question

	outcome        check.Outcome
	roles, version string
}

func (q *query) Parse([]byte) (_ *iam.Version, err error) {
	parameters, err := (&route.Call{R: q.request}).Query("operation", "target")
	if err != nil {
		return nil, err
	}
	if q.question.Operation = parameters.Get("operation"); iam.CheckID(q.question.Operation) != nil {
		return nil, problem.Newf(problem.BadRequest, "the parameter operation %v", iam.CheckID(q.question.Operation))
	}
	switch target := parameters.Get("target"); target {
	case "":
		return nil, problem.New(problem.BadRequest, "the parameter target is required: system, domain:ID, project:ID, or header to read "+targetheader.Name)
	case fromHeader:
		q.question.Target, err = targetheader.Parse(q.request.Header.Values(targetheader.Name))
	default:
		q.question.Target, err = iam.ParseTarget(target)
	}
	if err != nil {
		return nil, problem.New(problem.BadRequest, err.Error())
	}
	if q.token, err = credential(q.request.Header); err != nil {
		return nil, err
	}
	return minVersion(q.request.Header)
}

// minVersion returns the version that a client wants its answer to include, or nil.
func minVersion(header http.Header) (*iam.Version, error) {
	text := header.Get(route.VersionHeader)
	if text == "" {
		return nil, nil
	}
	version := new(iam.Version)
	if json.Unmarshal([]byte(text), version) != nil || len(version.Positions()) == 0 {
		return nil, problem.New(problem.BadRequest, route.VersionHeader+" is not a version that a write or a check returned")
	}
	return version, nil
}

// credential returns the one token that a request carries, or "". With two, the
// service behind the proxy might act on the one that was not checked.
func credential(header http.Header) (token string, _ error) {
	var tokens []string
	for _, value := range header.Values("Authorization") {
		// Another scheme is no token. A service may split the value at any white space.
		bearer, _ := route.BearerToken(strings.Join(strings.Fields(value), " "))
		tokens = append(tokens, bearer)
	}
	for _, other := range append(tokens, header.Values("X-Auth-Token")...) {
		if token = cmp.Or(token, other); other != "" && other != token {
			return "", problem.New(problem.BadRequest, "the request carries two different tokens")
		}
	}
	return token, nil
}

func (q *query) Answer(s *check.Session) ([]byte, error) {
	err := s.Ask(check.Subject{Credential: &q.token}, []check.Question{q.question}, func(o check.Outcome) bool {
		roles := make([]string, len(o.Roles))
		for i, role := range o.Roles {
			roles[i] = url.PathEscape(role)
		}
		q.outcome, q.roles, q.version = o, strings.Join(roles, ","), string(s.Version)
		return true
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Allowed bool          `json:"allowed"`
		Reason  decide.Reason `json:"reason,omitzero"`
	}{q.outcome.Allowed(), q.outcome.Reason})
}

// describe sets the headers of an answer, and returns its status. Users' text is
// percent-encoded, commas and spaces included, so that no header or list misreads it.
func (q *query) describe(header http.Header) int {
	header.Set(route.VersionHeader, q.version)
	if q.outcome.Allowed() {
		header.Set(UserHeader, url.PathEscape(q.outcome.UserID))
		header.Set(RolesHeader, q.roles)
		header.Set(TargetHeader, url.PathEscape(q.question.Target.String()))
		return http.StatusOK
	}
	header.Set(ReasonHeader, string(q.outcome.Reason))
	switch {
	case q.outcome.Reason != decide.CredentialInvalid:
		return http.StatusForbidden
	case q.token == "":
		header.Set("WWW-Authenticate", "Bearer")
	default:
		header.Set("WWW-Authenticate", `Bearer error="invalid_token"`)
	}
	return http.StatusUnauthorized
}
