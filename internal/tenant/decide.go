package tenant

import (
	"context"
	"encoding/json/jsontext"
	"slices"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
)

// Question asks what the bearer may do in its active workspace.
type Question struct {
	Operations []string `json:"operations" minItems:"1" maxItems:"1000" doc:"Names or aliases of operations." arg:""`
}

// Answer is the reply to a Question.
type Answer struct {
	Subject   string            `json:"subject"`
	Workspace *string           `json:"workspace" doc:"The workspace that the results hold for. Use this one, and not the one that you selected."`
	Results   map[string]Result `json:"results"`
	Version   jsontext.Value    `json:"version"`
}

// Result is the decision on one operation, as the check API gives it.
type Result struct {
	Allowed bool          `json:"allowed"`
	Via     []string      `json:"via,omitzero"`
	Reason  decide.Reason `json:"reason,omitzero"`
}

type decidedEvent struct {
	Answer
	Via   Via    `json:"via"`
	KeyID string `json:"key_id,omitzero"`
}

// Decide answers for the bearer itself, and logs the answer.
func (s *Service) Decide(_ context.Context, by *Principal, q Question) (Answer, error) {
	if slices.ContainsFunc(q.Operations, func(name string) bool { return len(name) > iam.MaxIDBytes }) {
		return Answer{}, problem.Newf(problem.BadRequest, "an operation is longer than %d bytes", iam.MaxIDBytes)
	}
	answer := Answer{Subject: by.Subject, Results: make(map[string]Result, len(q.Operations))}
	var target iam.Target
	if by.Workspace != nil {
		answer.Workspace, target = &by.Workspace.ID, domain(by.Workspace.ID)
	}
	err := source.Read(s.Source, func(view source.View) error {
		answer.Version = view.Version()
		return authority.Evaluate(view, by.credential.Subject, func(e *decide.Evaluator) error {
			at := e.Locate(target)[0]
			for _, name := range q.Operations {
				d := e.Decide(at, name)
				result := Result{Allowed: d.Allowed(), Reason: d.Reason}
				if result.Allowed {
					result.Via = []string{d.Via()}
				}
				answer.Results[name] = result
			}
			return nil
		})
	})
	if err != nil {
		return Answer{}, err
	}
	return answer, audit.Record(s.Decisions, "authorize", "", decidedEvent{answer, by.Via, by.KeyID()})
}
