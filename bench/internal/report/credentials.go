package report

import "fmt"

func (r *Results) credentialGoals() []goal {
	return []goal{
		throughputGoal("Token exchanges, of tokens seen before", r.find(Corbel, Exchange), 5000),
		throughputGoal("Token exchanges, every token new", r.find(Corbel, ExchangeNew), 5000),
	}
}

func throughputGoal(name string, s *Series, perSecond float64) goal {
	return goal{name: name, measured: fmt.Sprintf("%s µs of server CPU each", figure(s.cpu())), value: s.rate(), limit: atLeast(perSecond, "/s")}
}
