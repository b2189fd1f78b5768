package check

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"time"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/clock"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/join"
)

// Paging is what the requests of both listings have.
type Paging struct {
	Operation  string       `json:"operation"`
	Limit      *int         `json:"limit,omitzero"`
	Cursor     string       `json:"cursor,omitzero"`
	MinVersion *iam.Version `json:"min_version,omitzero"`

	from cursor
}

// Paged is what the replies of both listings have.
type Paged struct {
	// Reason is that of a denial which holds for every user, or every target.
	Reason decide.Reason `json:"reason,omitzero"`
	// Cursor is absent on the last page, and only there.
	Cursor  string         `json:"cursor,omitzero"`
	Version jsontext.Value `json:"version"`
	LagMS   int64          `json:"lag_ms"`
}

// cursor is a place in one listing, at one version.
type cursor struct {
	Listing []byte      `json:"of"`
	Version iam.Version `json:"at"`
	After   string      `json:"after,omitzero"`
	// Sealed stands for After, if that would tell of what the caller may not list.
	Sealed []byte `json:"sealed,omitzero"`
}

// parseListing reads body into request, which holds p, and returns the version that the node must have reached.
func parseListing[Request any](body []byte, request *Request, p *Paging) (*iam.Version, error) {
	if err := json.Unmarshal(body, request, json.RejectUnknownMembers(true)); err != nil {
		return nil, BadJSON(err)
	}
	switch {
	case p.Operation == "":
		return nil, problem.New(problem.BadRequest, "operation is required")
	case len(p.Operation) > iam.MaxIDBytes:
		return nil, overLimit("operation", iam.MaxIDBytes, "bytes")
	case p.Limit != nil && (*p.Limit < 1 || *p.Limit > route.MaxPage):
		return nil, problem.Newf(problem.BadRequest, "limit must be from 1 to %d", route.MaxPage)
	case p.MinVersion != nil && len(p.MinVersion.Positions()) == 0:
		return nil, problem.New(problem.BadRequest, "min_version names no position")
	case p.Cursor == "":
		return p.MinVersion, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil || json.Unmarshal(text, &p.from) != nil || len(p.from.Version.Assignment) == 0 {
		return nil, route.ErrCursor
	}
	if p.from.Sealed != nil {
		if p.from.After, err = explain.Unseal(p.from.Sealed); err != nil {
			return nil, err
		}
	}
	if p.from.After == "" {
		return nil, route.ErrCursor
	}
	if p.MinVersion != nil {
		history := p.from.Version.Assignment[0].History
		pinned, _ := p.from.Version.RaftIndex(history)
		inRaft, _ := p.MinVersion.Split() // the first page has settled the rest
		if wanted, foreign := inRaft.RaftIndex(history); foreign != nil || wanted > pinned {
			return nil, problem.New(problem.BadRequest, "the cursor's version does not include min_version: start the listing again")
		}
	}
	return &p.from.Version, nil
}

// BadJSON explains an error of decoding a body.
func BadJSON(err error) error {
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		return p
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok && semantic.JSONPointer == "" {
		return problem.New(problem.BadRequest, "the request must be a JSON object")
	}
	return problem.New(problem.BadRequest, iam.ExplainJSON(err).Error())
}

// page runs a search on the listing's version. about is what tells this listing from others.
func (s *Session) page(p *Paging, about string, search func(explain.Search) (explain.Page, error)) (page explain.Page, paged Paged, _ error) {
	digest, version := sha256.Sum256([]byte(about+"\n"+p.Operation)), ""
	next := cursor{Listing: digest[:8]}
	if p.Cursor != "" {
		if version = p.from.Version.String(); string(p.from.Listing) != string(next.Listing) {
			return page, paged, route.ErrCursor
		}
	}
	x := s.x
	defer x.weighWalk()
	err := s.handler.pins.Read(version, x.now.Add(-s.Lag), func(w source.Walk, pad *explain.Pad, asOf time.Time) (_ bool, err error) {
		paged.Version, paged.LagMS = w.Version(), clock.LagMS(x.now.Sub(asOf))
		if _, registered := w.Policy().Operation(p.Operation); !registered {
			paged.Reason = decide.UnknownOperation
		}
		asked := explain.Search{
			Walk: w, Pad: pad, Operation: p.Operation, Range: s.caller.Range, Now: iam.InstantOf(x.now),
			After: p.from.After, Limit: *cmp.Or(p.Limit, new(route.DefaultPage)),
		}
		if w.Routing() != nil {
			listing := s.handler.Stores.Listing(w, x.elsewhere, x.now)
			defer func() { err, paged.LagMS = listing.Outcome(err), max(paged.LagMS, clock.LagMS(listing.Lag)) }()
			asked.Walk, asked.Mirror = listing, listing
		}
		page, err = search(asked)
		return page.Next != "", err
	})
	x.decisions, next.After = page.Examined, page.Next
	if err != nil || page.Next == "" {
		return page, paged, err
	}
	if page.Private {
		next.After, next.Sealed = "", explain.Seal(page.Next)
	}
	if err := json.Unmarshal(paged.Version, &next.Version); err != nil {
		return page, paged, err
	}
	text, err := json.Marshal(next)
	paged.Cursor = base64.RawURLEncoding.EncodeToString(text)
	return page, paged, err
}

type listingEvent struct {
	Subject   string         `json:"subject,omitzero"`
	Targets   []iam.Target   `json:"targets,omitzero"`
	Operation string         `json:"operation"`
	Listed    int            `json:"listed"`
	Version   jsontext.Value `json:"version"`
}

// WhoRequest asks who may do an operation on a target.
type WhoRequest struct {
	Target jsontext.Value `json:"target"`
	Paging `json:",embed"`

	target iam.Target
}

// WhoReply is a page of users.
type WhoReply struct {
	Users []ListedUser `json:"users"`
	Paged `json:",embed"`
}

// ListedUser is a user who is allowed.
type ListedUser struct {
	ID   string   `json:"id"`
	Name string   `json:"name,omitzero"`
	Via  []string `json:"via"`
}

// Parse implements Query.
func (r *WhoRequest) Parse(body []byte) (*iam.Version, error) {
	version, err := parseListing(body, r, &r.Paging)
	if err == nil {
		r.target, err = parseTarget(r.Target)
	}
	return version, err
}

// Answer implements Query.
func (r *WhoRequest) Answer(s *Session) ([]byte, error) {
	if !s.caller.MayInspect {
		return nil, errMayNotInspect
	}
	var reply WhoReply
	page, paged, err := s.page(&r.Paging, "who "+r.target.String(), func(search explain.Search) (explain.Page, error) {
		if listing, ok := search.Walk.(*join.Listing); ok && r.target == iam.System {
			listing.Everywhere() // Keystone has system assignments
		}
		page, err := search.Who(r.target)
		for _, f := range page.Found {
			reply.Users = append(reply.Users, ListedUser{f.UserID, search.Walk.NameOf(iam.Actor{Kind: iam.UserActor, ID: f.UserID}), []string{f.Via()}})
		}
		return page, err
	})
	if err != nil {
		return nil, err
	}
	x := s.x
	if err := audit.Record(s.handler.Audit, "who", x.peer.ID.String(), listingEvent{"", []iam.Target{r.target}, r.Operation, len(page.Found), paged.Version}); err != nil {
		return nil, err
	}
	// A line has one subject, so each listed user has a line.
	for _, f := range page.Found {
		if err := x.beginLine(&who{named: iam.Chain{Sub: f.UserID}, basis: inspected}); err != nil {
			return nil, err
		}
		x.logListed("who", paged.Version, r.Operation, f)
	}
	reply.Paged = paged
	return json.Marshal(reply)
}

// WhereRequest asks where a subject may do an operation.
type WhereRequest struct {
	Subject *Subject `json:"subject"`
	Paging  `json:",embed"`
}

// WhereReply is a page of targets.
type WhereReply struct {
	Targets []ListedTarget `json:"targets"`
	Paged   `json:",embed"`
}

// ListedTarget is a target where the subject is allowed.
type ListedTarget struct {
	Target iam.Target `json:"target"`
	Via    []string   `json:"via"`
}

// Parse implements Query.
func (r *WhereRequest) Parse(body []byte) (*iam.Version, error) {
	version, err := parseListing(body, r, &r.Paging)
	if err == nil && r.Subject == nil {
		err = problem.New(problem.BadRequest, "subject is required")
	}
	return version, err
}

// Answer implements Query.
func (r *WhereRequest) Answer(s *Session) ([]byte, error) {
	x := s.x
	if err := s.setSubject(*r.Subject); err != nil {
		return nil, err
	}
	who, err := s.handler.identify(x, s.view.Trust(), s.caller)
	if err != nil {
		return nil, err
	}
	lag := s.Lag
	if s.view.Routing() != nil {
		mirrored, err := s.handler.Stores.Listable(s.view, who.subject.Sub, x.elsewhere, x.now)
		if lag = max(lag, mirrored); err != nil {
			return nil, err
		}
	}
	// The credential is judged on the present state, however old the listing's is.
	e := &x.evaluator
	e.Begin(s.view, who.subject, nil, iam.InstantOf(x.now))
	page, paged := explain.Page{}, Paged{Version: s.Version, LagMS: clock.LagMS(s.Lag)}
	if e.Live() {
		page, paged, err = s.page(&r.Paging, "where "+who.subject.Sub, func(search explain.Search) (explain.Page, error) { return search.Where(who.subject) })
	} else if paged.Reason = e.Decide(e.Locate(iam.System)[0], r.Operation).Reason; r.Cursor != "" && paged.Reason != decide.CredentialInvalid {
		// An empty last page would pass the earlier ones off as the whole listing.
		err = problem.New(problem.Conflict, "the subject has lost all access since the first page: start the listing again")
	}
	paged.LagMS = max(paged.LagMS, clock.LagMS(lag))
	if err := cmp.Or(err, s.handler.auditDisagreement(x, &who)); err != nil {
		return nil, err
	}
	if x.inspect {
		if err := audit.Record(s.handler.Audit, "where", x.peer.ID.String(), listingEvent{who.named.Sub, nil, r.Operation, len(page.Found), paged.Version}); err != nil {
			return nil, err
		}
	}
	if err := x.beginLine(&who); err != nil {
		return nil, err
	}
	x.logListed("where", paged.Version, r.Operation, page.Found...)
	reply := WhereReply{Paged: paged}
	for _, f := range page.Found {
		reply.Targets = append(reply.Targets, ListedTarget{f.Target, []string{f.Via()}})
	}
	return json.Marshal(reply)
}

// logListed ends a line of the decision log with what a listing found.
func (x *exchange) logListed(listing string, version []byte, operation string, found ...explain.Found) {
	x.line.field("listing", listing)
	x.line.beginDecisions(version)
	for _, f := range found {
		x.note(f.Decision, operation, f.Target)
	}
	x.line.endDecisions()
	x.line.end()
}
