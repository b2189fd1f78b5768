package suite

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/report"
	"github.com/corbel-iam/corbel/bench/internal/system"
)

// measureShapes has two servers, one with ten times the other's state, take turns at each feature.
func (r *run) measureShapes(ctx context.Context) error {
	if !r.measures("shapes") {
		return nil
	}
	users := map[string]int{"medium": 10_000, "small": 1000}[r.Cloud]
	var servers [2]*system.Shaped
	var features [2][]system.Feature
	for i, name := range []string{"shapes-usual", "shapes-tenfold"} {
		server, err := r.startEvaluation(ctx, name)
		if err != nil {
			return err
		}
		if servers[i], err = server.Shape(ctx, r.issuer, checkapi.Shapes{Users: users, Seed: r.Seed}); err != nil {
			return err
		}
		features[i], users = servers[i].Features(), 10*users
	}
	turn := time.Duration(r.Seconds * float64(time.Second) / 20)
	for n, f := range features[0] {
		slog.Info("timing", "feature", f.Name, "by", f.Interface)
		growth, rounds := &report.Growth{Feature: f.Name, Interface: f.Interface, Job: f.Job}, r.Rounds
		if f.Once {
			rounds = 1
		}
		for range rounds {
			for i, costs := range []*[]report.Cost{&growth.Usual, &growth.Tenfold} {
				cost, err := servers[i].Time(ctx, features[i][n], turn)
				if err != nil {
					return fmt.Errorf("%s, by %s: %w", f.Name, f.Interface, err)
				}
				*costs = append(*costs, cost)
			}
		}
		r.results.Growth = append(r.results.Growth, growth)
	}
	return nil
}
