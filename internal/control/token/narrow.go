package token

import (
	"cmp"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// maxEntries bounds each list that a request narrows by.
const maxEntries = 256

// narrowServices returns the services that a request's audiences name, or nil for all.
func narrowServices(policy *decide.Policy, own string, parent Parent, audiences []string) (services []string, _ error) {
	allowed := parent.Token.Services
	if len(audiences) > maxEntries {
		return nil, Refuse(InvalidRequest, "audience is given more than %d times", maxEntries)
	}
	whole := len(audiences) == 0
	for _, audience := range audiences {
		service := audience
		for _, plain := range [...]string{own, cmp.Or(parent.Audience, own)} {
			if named, ok := strings.CutPrefix(audience, plain+":"); ok {
				service = named
			}
		}
		switch {
		case audience == own || audience == parent.Audience:
			whole = true
		case !policy.HasService(service):
			return nil, Refuse(InvalidTarget, "the audience %.80q is neither %s nor a service with registered operations", audience, own)
		case allowed != nil && !slices.Contains(allowed, service):
			return nil, Refuse(InvalidTarget, "the subject token is not for the service %q", service)
		}
		services = append(services, service)
	}
	if whole {
		return allowed, nil
	}
	slices.Sort(services)
	return slices.Compact(services), nil
}

// narrowRestrictions returns a token's restrictions: those asked for, and the
// parent's where a member is left out. e is bound to the parent.
//
// Asking for more than the parent has is an error. But safety does not rest on
// that, since projects move and aliases change: checks apply the parent's too.
func narrowRestrictions(e *decide.Evaluator, parent, asked *iam.Restrictions) (*iam.Restrictions, error) {
	if asked == nil || asked.Targets == nil && asked.Operations == nil {
		return parent, nil
	}
	if len(asked.Targets) > maxEntries || len(asked.Operations) > maxEntries {
		return nil, Refuse(InvalidRequest, "restrictions lists more than %d targets or operations", maxEntries)
	}
	have := *cmp.Or(parent, new(iam.Restrictions))
	for target := range asked.Targets {
		if have.Targets != nil && !have.Targets[target] && !e.Within(e.Locate(target)[0]) {
			return nil, Refuse(InvalidTarget, "%.80q lies outside the subject token's restrictions", target)
		}
	}
	for _, operation := range asked.Operations {
		covered := slices.ContainsFunc(have.Operations, func(p iam.Pattern) bool { return p.Covers(operation) })
		if have.Operations != nil && !covered && !e.MayAsk(operation.String()) {
			return nil, Refuse(InvalidScope, "%.80q lies outside the subject token's restrictions", operation)
		}
	}
	if asked.Targets != nil {
		have.Targets = asked.Targets
	}
	if asked.Operations != nil {
		have.Operations = asked.Operations
	}
	return &have, nil
}
