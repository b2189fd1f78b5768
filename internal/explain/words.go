package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
)

// causes gives each cause its rule, as the check API numbers them, and its words.
var causes = map[decide.Cause]struct {
	rule int
	text string
}{
	decide.CredentialFails:       {1, "the credential does not verify"},
	decide.TokenRevoked:          {1, "the token, or one that it was made from, is revoked"},
	decide.KeyEnded:              {1, "the API key that the token was made from is revoked or has expired"},
	decide.UserRevoked:           {1, "the user's tokens of that age are revoked"},
	decide.IssuerOutOfReach:      {1, "the token's issuer does not speak for this user"},
	decide.UserUnknown:           {2, "no user has this id"},
	decide.UserDisabled:          {2, "the user is disabled"},
	decide.UserDomainDisabled:    {2, "the user's domain is disabled"},
	decide.TargetUnknown:         {2, "the target does not exist"},
	decide.TargetDisabled:        {2, "the target, or a place above it, is disabled"},
	decide.OperationUnregistered: {3, "no operation record has this name or alias"},
	decide.NothingGranted:        {4, "no live grant to the user, or to a group of theirs, reaches the target and permits the operation"},
	decide.OtherProject:          {5, "the delegation is for another project"},
	decide.ServiceGrantEnded:     {5, "the delegation's service grant is gone, or is for another user, project or service"},
	decide.RoleNotDelegated:      {5, "the user may do this, but through no role that is delegated"},
	decide.TargetRestricted:      {6, "the token is restricted to other targets"},
	decide.OperationRestricted:   {6, "the token's restrictions, its audience or its API key's scopes leave this operation out"},
}

var misses = map[decide.Miss]string{
	decide.LacksOperation:    "it does not permit the operation",
	decide.OutOfReach:        "its reach does not cover the target",
	decide.Expired:           "it has expired",
	decide.MembershipExpired: "the membership has expired",
	decide.NotDelegated:      "it is not delegated",
}

// Step is one link of a Path, for people.
type Step struct{ Label, Text string }

// Steps returns the links in order: who holds the grant, where, and what it gives.
func (p Path) Steps() []Step {
	holder := p.Actor.String()
	if p.ActorName != "" && p.ActorName != p.Actor.ID {
		holder += " (" + p.ActorName + ")"
	}
	places := make([]string, len(p.Targets))
	for i, t := range p.Targets {
		places[i] = t.String()
	}
	steps := []Step{
		{"held by", holder + until(", as a member", p.MemberUntil)},
		{"on", fmt.Sprintf("%s, with reach %s%s", strings.Join(places, " > "), p.Reach, until(",", p.ExpiresAt))},
	}
	for i, role := range p.Roles {
		steps = append(steps, Step{[...]string{"role", "implies"}[min(i, 1)], role.Name})
	}
	if p.Permission != (iam.Pattern{}) {
		steps = append(steps, Step{"permits", p.Permission.String()})
	}
	if p.Miss != "" {
		steps = append(steps, Step{"but", misses[p.Miss]})
	}
	return steps
}

func until(lead string, expiry iam.Instant) string {
	if expiry == 0 {
		return ""
	}
	return lead + " until " + expiry.Time().Format(time.RFC3339)
}

// String returns the steps on one line.
func (p Path) String() string {
	var parts []string
	for _, step := range p.Steps() {
		parts = append(parts, step.Label+" "+step.Text)
	}
	return "a grant " + strings.Join(parts, "; ")
}
