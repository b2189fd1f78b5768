package trial

import (
	"bytes"
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
)

type expectation interface {
	about() *common
	// check returns what is wrong with the expectation itself.
	check() error
	try(w source.Walk, now iam.Instant) (answers int, _ []Failure, _ error)
}

type common struct {
	Kind   string      `json:"kind"`
	Name   string      `json:"name"`
	Target iam.Target  `json:"target"`
	At     iam.Instant `json:"at"`
}

func (c *common) about() *common { return c }

// everywhere is the range of a trial.
var everywhere = iam.TargetSet{iam.System: true}

// parse returns nil for an object that is not an expectation.
func parse(object []byte) (e expectation, _ error) {
	var head struct {
		Kind string `json:"kind"`
	}
	if !bytes.Contains(object, []byte(`"expect`)) || json.Unmarshal(object, &head) != nil || !strings.HasPrefix(head.Kind, "expect") {
		return nil, nil
	}
	switch head.Kind {
	case "expect":
		e = new(expect)
	case "expect_only":
		e = new(expectOnly)
	default:
		return new(expect), fmt.Errorf("unknown kind %.80q: the kinds of expectation are expect and expect_only", head.Kind)
	}
	err := iam.ExplainJSON(json.Unmarshal(object, e, json.RejectUnknownMembers(true)))
	if err == nil && e.about().Target.Kind == 0 {
		err = errors.New("target is required")
	}
	if err = cmp.Or(err, e.check()); err != nil {
		err = fmt.Errorf("%s: %w", head.Kind, err)
	}
	return e, err
}

// expect is what one user may and may not do on a target.
type expect struct {
	common          `json:",embed"`
	UserID          string `json:"user_id"`
	iam.ChainClaims `json:",embed"`
	Allowed         []string     `json:"allowed"`
	Denied          []string     `json:"denied"`
	Cause           decide.Cause `json:"cause"`
	Roles           *[]string    `json:"roles"`

	chain iam.Chain
}

func (x *expect) check() (err error) {
	switch {
	case iam.CheckID(x.UserID) != nil:
		return fmt.Errorf("user_id %w", iam.CheckID(x.UserID))
	case len(x.Allowed)+len(x.Denied) == 0 && x.Roles == nil:
		return errors.New("it expects nothing: give allowed, denied or roles")
	case x.Cause != "" && len(x.Denied) == 0:
		return errors.New("cause is that of the operations in denied, and there are none")
	}
	x.chain, err = iam.ParseChain(x.UserID, x.ChainClaims)
	return err
}

// slips are the causes that a misspelling has. A denial for one proves nothing,
// so it passes only where that cause is expected.
var slips = []decide.Cause{decide.UserUnknown, decide.TargetUnknown, decide.OperationUnregistered}

func (x *expect) try(w source.Walk, now iam.Instant) (answers int, failures []Failure, _ error) {
	subject := decide.Subject{Chain: x.chain}
	e := new(decide.Evaluator)
	e.Begin(w, subject, everywhere, now)
	at, explainer := e.Locate(x.Target)[0], explain.Explainer{Evaluator: e, Walk: w, Subject: subject, Range: everywhere}
	for i, operation := range slices.Concat(x.Allowed, x.Denied) {
		var complaint string
		got, wanted := explainer.Explain(at, operation), i < len(x.Allowed)
		switch allowed := e.Decide(at, operation).Allowed(); {
		case wanted && !allowed:
			complaint = "should be allowed, and is denied"
		case !wanted && allowed:
			complaint = "should be denied, and is allowed"
		case !wanted && x.Cause != "" && got.Cause != x.Cause:
			complaint = fmt.Sprintf("should be denied for %s, and is for %s", x.Cause, got.Cause)
		case !wanted && x.Cause == "" && slices.Contains(slips, got.Cause):
			complaint = fmt.Sprintf("is denied, but only for a name that no record has; if that is meant, add cause: %s", got.Cause)
		}
		if answers++; complaint != "" {
			failures = append(failures, Failure{Message: fmt.Sprintf("%s on %s, for %s, %s", operation, x.Target, x.UserID, complaint), Explanation: &got})
		}
	}
	if x.Roles == nil {
		return answers, failures, nil
	}
	got, want := e.Roles(at), slices.Compact(slices.Sorted(slices.Values(*x.Roles)))
	if _, known := w.User(x.UserID); len(x.Denied) == 0 && (!known || e.Lineage(at) == nil) {
		failures = append(failures, Failure{Message: fmt.Sprintf("the user %s or the target %s has no record", x.UserID, x.Target)})
	} else if !slices.Equal(got, want) {
		failures = append(failures, Failure{Message: fmt.Sprintf("the roles of %s on %s should be %s, and are %s", x.UserID, x.Target, listed(want), listed(got))})
	}
	return answers + 1, failures, nil
}

// expectOnly is everyone who may do an operation on a target.
type expectOnly struct {
	common    `json:",embed"`
	Operation string    `json:"operation"`
	UserIDs   *[]string `json:"user_ids"`
}

func (x *expectOnly) check() error {
	if x.Operation == "" || x.UserIDs == nil {
		return errors.New("operation and user_ids are required; for nobody, write user_ids: []")
	}
	return nil
}

func (x *expectOnly) try(w source.Walk, now iam.Instant) (int, []Failure, error) {
	if _, registered := w.Policy().Operation(x.Operation); !registered || w.Find(nil, []iam.Target{x.Target}, nil)[0] == decide.Missing {
		return 1, []Failure{{Message: fmt.Sprintf("the operation %s or the target %s has no record", x.Operation, x.Target)}}, nil
	}
	missing := make(map[string]bool)
	for _, id := range *x.UserIDs {
		missing[id] = true
	}
	var extra []string
	for search := (explain.Search{Walk: w, Operation: x.Operation, Range: everywhere, Now: now, Limit: route.MaxPage}); ; {
		page, err := search.Who(x.Target)
		if err != nil {
			return 0, nil, err
		}
		for _, f := range page.Found {
			if !missing[f.UserID] {
				extra = append(extra, f.UserID)
			}
			delete(missing, f.UserID)
		}
		if search.After = page.Next; page.Next == "" {
			break
		}
	}
	var complaints []string
	if len(extra) > 0 {
		complaints = append(complaints, "is also allowed to "+listed(extra))
	}
	if len(missing) > 0 {
		complaints = append(complaints, "is denied to "+listed(slices.Sorted(maps.Keys(missing))))
	}
	if complaints == nil {
		return 1, nil, nil
	}
	return 1, []Failure{{Message: fmt.Sprintf("%s on %s %s", x.Operation, x.Target, strings.Join(complaints, ", and "))}}, nil
}

func listed(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", listed(names[:most]), len(names)-most)
	}
	return "[" + strings.Join(names, ", ") + "]"
}
