package system

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/client"
)

// GoClient is a Corbel as a service sees it through the package client: with the default
// settings, so with no cache, and logging as JSON to a file, unbuffered.
type GoClient struct {
	Corbel *Corbel
	// Level is that of the log. Decisions are logged at Info.
	Level slog.Level
}

// Prepare takes single checks. Unlike the other systems' requests, these are encoded, and their
// replies parsed in full, while the clock runs.
func (g GoClient) Prepare(ctx context.Context, questions []cloud.Question) (*load.Workload, error) {
	svidDir, err := g.Corbel.issue(ctx, checkapi.CallerID)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(g.Corbel.path("-client-" + g.Level.String() + ".jsonl"))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = log.Close() })
	config := client.Config{Replicas: []string{g.Corbel.internal}, SVIDDir: svidDir, Log: slog.New(slog.NewJSONHandler(log, &slog.HandlerOptions{Level: g.Level}))}

	type call struct {
		token string
		client.Question
		allowed bool
	}
	calls := make([]call, len(questions))
	for i, q := range questions {
		target := q.Checks[0].Target
		place := map[cloud.Kind]client.Target{cloud.System: client.System(), cloud.Domain: client.Domain(target.ID), cloud.Project: client.Project(target.ID)}
		calls[i] = call{g.Corbel.tokens[q.User], client.Question{Target: place[target.Kind], Operation: q.Operation.String()}, q.Allowed()[0]}
	}
	workload := func(checkRoles bool) *load.Workload {
		return &load.Workload{Requests: len(calls), ServerCPU: g.Corbel.process.CPU, Dial: func(ctx context.Context) (load.Conn, error) {
			c, err := client.New(config)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(ctx, c.Close)
			return doFunc(func(i int) error {
				d, err := c.Check(ctx, client.Token(calls[i].token), calls[i].Target, calls[i].Operation)
				if err == nil && (d.Allowed != calls[i].allowed || checkRoles && !slices.Equal(d.Roles, questions[i].Checks[0].Role.Effective())) {
					return fmt.Errorf("the oracle disagrees with %+v", d)
				}
				return err
			}), c.Ping(ctx)
		}}
	}
	return workload(false), workload(true).SendAll(ctx, verifyConns)
}
