package report

import (
	"fmt"
	"slices"
)

// noSlowdown leaves room for the noise between two servers that do the same work.
const noSlowdown = 0.9

func (r *Results) credentialGoals() []goal {
	return slices.Concat([]goal{
		throughputGoal("Token exchanges, of tokens seen before", r.find(Corbel, Exchange), 5000),
		throughputGoal("Token exchanges, every token new", r.find(Corbel, ExchangeNew), 5000),
	}, r.meGoals("GET /me by API key", MeByKey), r.meGoals("GET /me by OIDC token", MeByToken))
}

func (r *Results) meGoals(name string, scenario Scenario) []goal {
	few := r.find(FewWorkspaces, scenario)
	return []goal{
		throughputGoal(name, few, 20_000),
		rateGoal(name+", with 100,000 workspaces", r.find(ManyWorkspaces, scenario), few, noSlowdown),
		rateGoal(name+", with 50,000 members in one", r.find(ManyMembers, scenario), few, noSlowdown),
	}
}

func throughputGoal(name string, s *Series, perSecond float64) goal {
	return goal{name: name, measured: fmt.Sprintf("%s µs of server CPU each", figure(s.cpu())), value: s.rate(), limit: atLeast(perSecond, "/s")}
}
