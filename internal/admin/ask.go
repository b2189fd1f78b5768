package admin

import (
	"fmt"
	"strings"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/explain"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Question is a single check, as the check API takes it.
type Question struct {
	Subject    Subject           `json:"subject"`
	Target     map[string]string `json:"target"`
	Operations []string          `json:"operations"`
	MinVersion iam.Version       `json:"min_version,omitzero"`
}

// Subject is a credential or, for an inspection, a user id.
type Subject struct {
	Credential string `json:"credential,omitzero"`
	Sub        string `json:"sub,omitzero"`
}

// NewQuestion asks about operations on a target.
func NewQuestion(subject Subject, target iam.Target, operations ...string) Question {
	return Question{Subject: subject, Target: WireTarget(target), Operations: operations}
}

// WireTarget returns a target as the check API takes it.
func WireTarget(target iam.Target) map[string]string {
	return map[iam.TargetKind]map[string]string{
		iam.SystemTarget:  {"system": "all"},
		iam.DomainTarget:  {"domain_id": target.ID},
		iam.ProjectTarget: {"project_id": target.ID},
	}[target.Kind]
}

// Answer is the reply to a Question.
type Answer struct {
	Results   map[string]Result `json:"results"`
	Roles     []string          `json:"roles"`
	Version   iam.Version       `json:"version"`
	LagMS     int64             `json:"lag_ms"`
	Unbounded []string          `json:"unbounded,omitzero"`
}

// Explained is the reply to an inspection.
type Explained struct {
	Answer       `json:",embed"`
	Explanations map[string]explain.Explanation `json:"explanations"`
}

// Result is the decision on one operation.
type Result struct {
	Allowed bool          `json:"allowed"`
	Via     []string      `json:"via,omitzero"`
	Reason  decide.Reason `json:"reason,omitzero"`
}

var reasons = map[decide.Reason]string{
	decide.CredentialInvalid: "the token does not verify, has expired or is revoked",
	decide.UnknownOperation:  "no operation record has this name or alias",
	decide.NoGrant:           "no grant permits it here, or the user or target is unknown or disabled",
	decide.OutsideDelegation: "the delegation does not cover it",
	decide.Restricted:        "the token is restricted to other targets or operations",
}

// Verdict is "allowed" or "denied".
func (r Result) Verdict() string {
	if r.Allowed {
		return "allowed"
	}
	return "denied"
}

// Why gives the grant or the reason, for people.
func (r Result) Why() string {
	if r.Allowed {
		return "via " + strings.Join(r.Via, ", ")
	}
	return fmt.Sprintf("%s: %s", r.Reason, reasons[r.Reason])
}
