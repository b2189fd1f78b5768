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

// narrowServices returns the services that a token is for, or nil for all.
func narrowServices(policy *decide.Policy, own string, parent Parent, asked Options) ([]string, error) {
	if len(asked.Audiences)+len(asked.Services) > maxEntries {
		return nil, Refuse(InvalidRequest, "more than %d services are named", maxEntries)
	}
	services, whole := slices.Clone(asked.Services), false
	for _, audience := range asked.Audiences {
		if service, ok := serviceOf(audience, own, cmp.Or(parent.Audience, own)); ok {
			services = append(services, service)
		} else {
			whole = true
		}
	}
	allowed := parent.Token.Services
	for _, service := range services {
		switch {
		case !policy.HasService(service):
			return nil, Refuse(InvalidTarget, "%.80q is not a service with registered operations", service)
		case allowed != nil && !slices.Contains(allowed, service):
			return nil, Refuse(InvalidTarget, "the subject token is not for the service %q", service)
		}
	}
	if whole || len(services) == 0 {
		return allowed, nil
	}
	slices.Sort(services)
	return slices.Compact(services), nil
}

// serviceOf returns the service that an audience names, unless it is a plain one.
func serviceOf(audience string, plain ...string) (_ string, ok bool) {
	if slices.Contains(plain, audience) {
		return "", false
	}
	for _, prefix := range plain {
		if service, ok := strings.CutPrefix(audience, prefix+":"); ok {
			return service, true
		}
	}
	return audience, true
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
