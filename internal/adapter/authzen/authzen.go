// Package authzen serves the evaluation APIs and the metadata of the OpenID
// AuthZEN Authorization API 1.0. It translates, and decides nothing.
package authzen

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/clock"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/route"
)

// The routes.
const (
	EvaluationPath  = "/access/v1/evaluation"
	EvaluationsPath = "/access/v1/evaluations"
	MetadataPath    = "/.well-known/authzen-configuration"
)

const requestIDHeader = "X-Request-ID"

// Register adds the routes.
func Register(mux route.Mux, checks *check.Handler) {
	for path, many := range map[string]bool{EvaluationPath: false, EvaluationsPath: true} {
		checks.Offer(path, func() check.Query { return &query{many: many} })
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			identify(w, r)
			checks.ServeHTTP(w, r)
		})
	}
	mux.Route("GET "+MetadataPath, func(c *route.Call) error {
		identify(c.W, c.R)
		// A client must discard a document that names another URL than the one it asked.
		base := "https://" + c.R.Host
		return c.Reply(metadata{base, base + EvaluationPath, base + EvaluationsPath})
	})
}

func identify(w http.ResponseWriter, r *http.Request) {
	if id := r.Header.Get(requestIDHeader); id != "" {
		w.Header().Set(requestIDHeader, id)
	}
}

type metadata struct {
	PolicyDecisionPoint string `json:"policy_decision_point"`
	Evaluation          string `json:"access_evaluation_endpoint"`
	Evaluations         string `json:"access_evaluations_endpoint"`
}

type decision struct {
	Decision bool            `json:"decision"`
	Context  decisionContext `json:"context"`
}

type decisionContext struct {
	Via       []string       `json:"via,omitzero"`
	Reason    decide.Reason  `json:"reason,omitzero"`
	Version   jsontext.Value `json:"version"`
	LagMS     int64          `json:"lag_ms"`
	Unbounded []string       `json:"unbounded,omitzero"`
}

// Answer implements check.Query.
func (q *query) Answer(s *check.Session) ([]byte, error) {
	var decisions []decision
	for _, run := range q.runs {
		stopped := false
		err := s.Ask(run.subject, run.questions, func(o check.Outcome) bool {
			d := decision{o.Allowed(), decisionContext{Reason: o.Reason, Version: s.Version, LagMS: clock.LagMS(s.Lag), Unbounded: s.Unbounded}}
			if d.Decision {
				d.Context.Via = []string{o.Via()}
			}
			decisions = append(decisions, d)
			stopped = q.semantic == denyOnFirstDeny && !o.Allowed() || q.semantic == permitOnFirstPermit && o.Allowed()
			return !stopped
		})
		if err != nil {
			return nil, err
		}
		if stopped {
			break
		}
	}
	if !q.many {
		return json.Marshal(decisions[0])
	}
	return json.Marshal(struct {
		Evaluations []decision `json:"evaluations"`
	}{decisions})
}
