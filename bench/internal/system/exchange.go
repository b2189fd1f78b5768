package system

import (
	"context"
	"slices"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/load"
)

// PrepareExchanges returns an exchange of the token of each question's user, if they are enabled.
// It makes each once, and asks the question with the token that it gets.
func (s *Corbel) PrepareExchanges(ctx context.Context, questions []cloud.Question) (*load.Workload, error) {
	questions = ofEnabledUsers(questions)
	tokens, checks := make([]string, len(questions)), make([][]byte, len(questions))
	for i, q := range questions {
		tokens[i] = s.tokens[q.User]
	}
	first := s.exchanges(tokens, func(i int, issued []byte) { checks[i] = checkapi.CheckRequest(questions[i], string(issued)) })
	if err := first.SendAll(ctx, verifyConns); err != nil {
		return nil, err
	}
	return s.exchanges(tokens, func(int, []byte) {}), s.verify(ctx, checks, questions)
}

// PrepareNewExchanges returns count exchanges, each of a token that the server has never seen.
func (s *Corbel) PrepareNewExchanges(questions []cloud.Question, count int) (*load.Workload, error) {
	_, tokens, err := s.newTokens(ofEnabledUsers(questions), count)
	workload := s.exchanges(tokens, func(int, []byte) {})
	workload.Once = true
	return workload, err
}

func (s *Corbel) exchanges(tokens []string, use func(i int, issued []byte)) *load.Workload {
	requests := make([][]byte, len(tokens))
	for i, token := range tokens {
		requests[i] = checkapi.ExchangeRequest(token)
	}
	return endpoint{addr: s.public}.workload(s.process, requests, func(i int, body []byte) error {
		issued, err := checkapi.AccessToken(body)
		use(i, issued)
		return err
	})
}

func ofEnabledUsers(questions []cloud.Question) []cloud.Question {
	return slices.DeleteFunc(slices.Clone(questions), func(q cloud.Question) bool { return !q.User.Active() })
}
