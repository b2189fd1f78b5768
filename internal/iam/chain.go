package iam

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
)

// MaxActDepth bounds the nesting of an act claim.
const MaxActDepth = 16

// Chain is how a subject came to ask: who it is, who acts for it, and what
// narrows its authority. It is immutable once parsed.
type Chain struct {
	Sub          string        `json:"sub"`
	Act          *Act          `json:"act,omitzero"`
	Delegation   *Delegation   `json:"delegation_context,omitzero"`
	Restrictions *Restrictions `json:"restrictions,omitzero"`
}

// Act names a service that acts for the subject (RFC 8693). It grants nothing.
type Act struct {
	Sub string `json:"sub"`
	Act *Act   `json:"act,omitzero"`
}

// Depth counts the services that a chain has passed through.
func (a *Act) Depth() (depth int) {
	for ; a != nil; a = a.Act {
		depth++
	}
	return depth
}

// Delegation confines a chain to some roles on one project.
type Delegation struct {
	ProjectID string   `json:"project_id"`
	RoleIDs   []string `json:"role_ids"`
	GrantID   string   `json:"grant_id,omitzero"`
}

// Restrictions confines a chain to some targets and operations. A nil member
// does not restrict; an empty one permits nothing.
type Restrictions struct {
	Targets    TargetSet
	Operations []Pattern
}

// MarshalJSON implements json.Marshaler.
func (r *Restrictions) MarshalJSON() ([]byte, error) {
	claim := struct {
		Targets    []string  `json:"targets,omitzero"`
		Operations []Pattern `json:"operations,omitzero"`
	}{Operations: r.Operations}
	if r.Targets != nil {
		claim.Targets = make([]string, 0, len(r.Targets))
	}
	for target := range r.Targets {
		claim.Targets = append(claim.Targets, target.String())
	}
	slices.Sort(claim.Targets)
	return json.Marshal(claim)
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Restrictions) UnmarshalJSON(data []byte) error {
	parsed, err := parseRestrictions(data)
	if err != nil {
		return ExplainJSON(err)
	}
	*r = *parsed
	return nil
}

// ChainClaims is a Chain's optional claims as they were sent.
type ChainClaims struct {
	Act          jsontext.Value `json:"act,omitzero"`
	Delegation   jsontext.Value `json:"delegation_context,omitzero"`
	Restrictions jsontext.Value `json:"restrictions,omitzero"`
}

// ParseChain reads the claims of sub. A null claim is an absent one; anything
// else that is not wholly understood is an error, since ignoring it could
// widen the chain.
func ParseChain(sub string, claims ChainClaims) (Chain, error) {
	c := Chain{Sub: sub}
	err := cmp.Or(
		required("sub", sub),
		parseClaim("act", claims.Act, &c.Act, parseAct),
		parseClaim("delegation_context", claims.Delegation, &c.Delegation, parseDelegation),
		parseClaim("restrictions", claims.Restrictions, &c.Restrictions, parseRestrictions),
	)
	if err != nil {
		return Chain{}, err
	}
	return c, nil
}

func parseClaim[T any](name string, raw jsontext.Value, into **T, parse func(jsontext.Value) (*T, error)) (err error) {
	if len(raw) == 0 || raw.Kind() == 'n' {
		return nil
	}
	if *into, err = parse(raw); err != nil {
		return fmt.Errorf("%s: %w", name, ExplainJSON(err))
	}
	return nil
}

func parseAct(raw jsontext.Value) (*Act, error) {
	act := new(Act)
	if err := json.Unmarshal(raw, act, strict); err != nil {
		return nil, err
	}
	if act.Depth() > MaxActDepth {
		return nil, fmt.Errorf("is nested more than %d deep", MaxActDepth)
	}
	for a := act; a != nil; a = a.Act {
		if err := required("sub", a.Sub); err != nil {
			return nil, err
		}
	}
	return act, nil
}

// member is a field that may be left out but not set to null.
type member[T any] struct {
	value T
	set   bool
}

func (m *member[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() == 'n' {
		return errors.New("must not be null")
	}
	m.set = true
	return json.UnmarshalDecode(dec, &m.value)
}

func parseDelegation(raw jsontext.Value) (*Delegation, error) {
	var claim struct {
		ProjectID string           `json:"project_id"`
		RoleIDs   member[[]string] `json:"role_ids"`
		GrantID   member[string]   `json:"grant_id"`
	}
	if err := json.Unmarshal(raw, &claim, strict); err != nil {
		return nil, err
	}
	d := &Delegation{claim.ProjectID, claim.RoleIDs.value, claim.GrantID.value}
	err := cmp.Or(required("project_id", d.ProjectID), present("role_ids", claim.RoleIDs.set), idSet("role_ids", &d.RoleIDs))
	if claim.GrantID.set {
		err = cmp.Or(err, required("grant_id", d.GrantID))
	}
	return d, err
}

func parseRestrictions(raw jsontext.Value) (*Restrictions, error) {
	var claim struct {
		Targets    member[[]Target] `json:"targets"`
		Operations member[[]string] `json:"operations"`
	}
	if err := json.Unmarshal(raw, &claim, strict); err != nil {
		return nil, err
	}
	r := new(Restrictions)
	if claim.Targets.set {
		if slices.Contains(claim.Targets.value, Target{}) {
			return nil, errors.New("targets holds null")
		}
		r.Targets = NewTargetSet(claim.Targets.value)
	}
	if !claim.Operations.set {
		return r, nil
	}
	r.Operations = make([]Pattern, len(claim.Operations.value))
	for i, text := range claim.Operations.value {
		if text == Wildcard {
			text = Everything.String()
		}
		var err error
		if r.Operations[i], err = ParsePattern(text); err != nil {
			return nil, err
		}
	}
	return r, valueSet("operations", &r.Operations)
}
