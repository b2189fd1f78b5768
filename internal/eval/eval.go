// Package eval is tenants' registries, secrets, runs and scorecards, whatever the
// transport. Its methods take a principal whose operation has been authorized.
package eval

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/eval/egress"
	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Options is the operator's settings.
type Options struct {
	Slots       int              `name:"run-slots" help:"Most cases that this server runs at once." default:"8"`
	RunAge      time.Duration    `help:"Delete runs and scorecards this long after they finish; by default they are kept." placeholder:"DURATION"`
	EgressAllow []netip.Prefix   `help:"Private or loopback ranges that tenants' harnesses, judges and runtimes may reach." placeholder:"CIDR"`
	Allowance   Allowance        `embed:"" prefix:"tenant-"`
	Runtimes    runtimes.Options `embed:""`
}

// Service is evaluation on one voter.
type Service struct {
	tenants  *tenant.Service
	content  *content.Store
	options  Options
	runner   attempt.Runner
	log      *slog.Logger
	queue    queue
	rankings *rankings
}

// New returns a Service. The caller must Run it.
func New(tenants *tenant.Service, options Options, log *slog.Logger) (*Service, error) {
	if err := options.Allowance.check(); err != nil || options.Slots < 1 || options.Slots > maxConcurrency {
		return nil, cmp.Or(err, fmt.Errorf("--run-slots must be from 1 to %d", maxConcurrency))
	}
	if options.RunAge < 0 {
		return nil, errors.New("--run-age cannot be negative")
	}
	policy := egress.Policy{Allowed: options.EgressAllow}
	places, err := runtimes.New(options.Runtimes, policy, log)
	if err != nil {
		return nil, err
	}
	s := &Service{tenants: tenants, content: tenants.Content, options: options, log: log, rankings: newRankings(), runner: attempt.Runner{Runtimes: places, Client: policy.Client()}}
	s.queue.wanted, s.queue.started, s.queue.underWay = make(chan struct{}, 1), make(chan struct{}), make(map[content.Lane]underWay)
	return s, nil
}

// Close releases the runtimes.
func (s *Service) Close() error { return s.runner.Runtimes.Close() }

// invalid makes a fault in a request a refusal.
func invalid(fault error) error {
	if fault == nil {
		return nil
	}
	return problem.New(problem.BadRequest, fault.Error())
}

// encode returns the canonical JSON of a value that came from JSON, or whose text has been made valid.
func encode[T any](value T) string {
	text, _ := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // nothing else could fail it
	return string(text)
}
