package authzen

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// The request, as the specification has it. It wants unknown members ignored.
type (
	request struct {
		evaluation  `json:",embed"`
		Evaluations evaluations `json:"evaluations"`
		Options     struct {
			Semantic semantic `json:"evaluations_semantic"`
		} `json:"options"`
	}
	evaluation struct {
		Subject *subject `json:"subject"`
		Action  *struct {
			Name string `json:"name"`
		} `json:"action"`
		Resource *resource `json:"resource"`
		Context  struct {
			MinVersion *iam.Version `json:"min_version"`
		} `json:"context"`
	}
	subject struct {
		Type       string        `json:"type"`
		ID         string        `json:"id"`
		Properties check.Subject `json:"properties"`
	}
	resource struct {
		Type       string `json:"type"`
		ID         string `json:"id"`
		Properties struct {
			ProjectID string `json:"project_id"`
			DomainID  string `json:"domain_id"`
		} `json:"properties"`
	}
)

type semantic string

const (
	executeAll          semantic = "execute_all"
	denyOnFirstDeny     semantic = "deny_on_first_deny"
	permitOnFirstPermit semantic = "permit_on_first_permit"
)

// evaluations stops reading at the limit: a body can hold a million empty ones.
type evaluations []evaluation

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (es *evaluations) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	switch open, err := dec.ReadToken(); {
	case err != nil || open.Kind() == 'n':
		return err
	case open.Kind() != '[':
		return errors.New("must be a list")
	}
	for dec.PeekKind() != ']' {
		if len(*es) == check.MaxDecisions {
			return check.ErrTooManyDecisions
		}
		*es = append(*es, evaluation{})
		if err := json.UnmarshalDecode(dec, &(*es)[len(*es)-1]); err != nil {
			return err
		}
	}
	_, err := dec.ReadToken()
	return err
}

// query implements check.Query.
type query struct {
	// many means that the reply is a list.
	many     bool
	semantic semantic
	runs     []run
}

// run is evaluations in a row that have one subject.
type run struct {
	subject   check.Subject
	questions []check.Question
}

// Parse implements check.Query.
func (q *query) Parse(body []byte) (*iam.Version, error) {
	var r request
	var err error
	if q.many {
		err = json.Unmarshal(body, &r)
	} else {
		err = json.Unmarshal(body, &r.evaluation)
	}
	if err != nil {
		return nil, check.BadJSON(err)
	}
	if q.semantic = cmp.Or(r.Options.Semantic, executeAll); !slices.Contains([]semantic{executeAll, denyOnFirstDeny, permitOnFirstPermit}, q.semantic) {
		return nil, problem.Newf(problem.BadRequest, "evaluations_semantic must be %s, %s or %s", executeAll, denyOnFirstDeny, permitOnFirstPermit)
	}
	if q.many = len(r.Evaluations) > 0; !q.many {
		r.Evaluations = evaluations{{}}
	}
	var last *subject
	for i, e := range r.Evaluations {
		e.Subject, e.Action, e.Resource = cmp.Or(e.Subject, r.Subject), cmp.Or(e.Action, r.Action), cmp.Or(e.Resource, r.Resource)
		question, err := e.question()
		if err != nil && q.many {
			err = fmt.Errorf("evaluations/%d: %w", i, err)
		}
		if err != nil {
			return nil, problem.New(problem.BadRequest, err.Error())
		}
		if e.Subject != last && !reflect.DeepEqual(e.Subject, last) {
			q.runs = append(q.runs, run{subject: e.Subject.Properties})
			q.runs[len(q.runs)-1].subject.Sub = e.Subject.ID
		}
		run := &q.runs[len(q.runs)-1]
		run.questions, last = append(run.questions, question), e.Subject
	}
	return minVersion(append(r.Evaluations, r.evaluation))
}

// minVersion returns a version that includes each evaluation's, or nil: all are answered at one.
func minVersion(all []evaluation) (*iam.Version, error) {
	var positions iam.Positions
	for _, e := range all {
		if v := e.Context.MinVersion; v != nil && len(v.Positions()) == 0 {
			return nil, problem.New(problem.BadRequest, "min_version names no position")
		} else if v != nil {
			positions = append(positions, v.Positions()...)
		}
	}
	if positions == nil {
		return nil, nil
	}
	return &iam.Version{Assignment: positions}, nil
}

func (e evaluation) question() (check.Question, error) {
	switch {
	case e.Subject == nil || e.Subject.Type == "" || e.Subject.ID == "":
		return check.Question{}, errors.New("subject is required, with a type and an id")
	case e.Subject.Type != "user":
		return check.Question{}, errors.New(`subject.type must be "user"`)
	case e.Action == nil || e.Action.Name == "":
		return check.Question{}, errors.New("action is required, with a name")
	case e.Resource == nil || e.Resource.Type == "" || e.Resource.ID == "":
		return check.Question{}, errors.New("resource is required, with a type and an id")
	}
	target, err := e.Resource.target()
	return check.Question{Target: target, Operation: e.Action.Name}, err
}

// target returns the resource if it is a target, and otherwise its owner.
func (r *resource) target() (iam.Target, error) {
	switch owner := r.Properties; {
	case r.Type == "system" && r.ID == "all":
		return iam.System, nil
	case r.Type == "system":
		return iam.Target{}, errors.New(`the id of the system is "all"`)
	case r.Type == "domain":
		return iam.Target{Kind: iam.DomainTarget, ID: r.ID}, nil
	case r.Type == "project":
		return iam.Target{Kind: iam.ProjectTarget, ID: r.ID}, nil
	case owner.ProjectID != "" && owner.DomainID == "":
		return iam.Target{Kind: iam.ProjectTarget, ID: owner.ProjectID}, nil
	case owner.DomainID != "" && owner.ProjectID == "":
		return iam.Target{Kind: iam.DomainTarget, ID: owner.DomainID}, nil
	}
	return iam.Target{}, errors.New("a resource whose type is not project, domain or system names its owner in just one of properties.project_id and properties.domain_id")
}
