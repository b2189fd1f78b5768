package suite

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/report"
)

const minProfileSeconds = 3

// scenarioOrder keeps the trials that are compared with each other close in time.
var scenarioOrder = []report.Scenario{
	report.Single, report.NewTokens, report.SingleWriting, report.Latency, report.LatencyWriting, report.LatencyFlooded,
	report.Paced, report.PacedFlooded, report.Batch50, report.Batch1000, report.Exchange, report.ExchangeNew, report.MeByKey, report.MeByToken,
}

// measure times the planned trials.
func (r *run) measure(ctx context.Context) error {
	slices.SortStableFunc(r.trials, func(a, b *trial) int {
		return slices.Index(scenarioOrder, a.Scenario) - slices.Index(scenarioOrder, b.Scenario)
	})
	return r.alternate(ctx, r.trials)
}

// alternate gives every trial a turn in each round. Every other round runs backwards, so that
// a drifting machine favours none of them.
func (r *run) alternate(ctx context.Context, trials []*trial) error {
	for _, t := range trials {
		r.results.Series = append(r.results.Series, &t.Series)
	}
	// Leave neither the set-up's garbage nor its dirty pages to the first round.
	runtime.GC()
	syscall.Sync()

	order := slices.Clone(trials)
	for round := range r.Rounds {
		slog.Info("measuring", "round", round+1, "of", r.Rounds)
		for _, t := range order {
			outcome, err := t.turn(ctx, time.Duration(r.Seconds*float64(time.Second)), nil)
			if err != nil {
				return err
			}
			t.record(outcome)
			if t.Scenario == report.NewTokens {
				verify, err := r.issuer.TimeVerify()
				if err != nil {
					return err
				}
				r.results.Verify = append(r.results.Verify, report.Micros(verify))
			}
		}
		slices.Reverse(order)
	}
	return nil
}

var notInFileName = regexp.MustCompile(`[^a-z0-9]+`)

// saveProfiles profiles an extra turn of each of Corbel's trials, so that profiling slows no reported figure.
func (r *run) saveProfiles(ctx context.Context, trials []*trial) error {
	if r.Profiles == "" {
		return nil
	}
	if err := os.MkdirAll(r.Profiles, 0o750); err != nil {
		return err
	}
	seconds := max(minProfileSeconds, int(math.Ceil(r.Seconds)))
	for _, t := range trials {
		if t.profiler == nil {
			continue
		}
		name := notInFileName.ReplaceAllString(strings.ToLower(fmt.Sprintf("%s-%s", t.System, t.Scenario)), "-")
		path := filepath.Join(r.Profiles, name+".pprof")
		slog.Info("profiling", "path", path)
		_, err := t.turn(ctx, time.Duration(seconds)*time.Second, func(ctx context.Context) error {
			profile, err := t.profiler.Profile(ctx, seconds)
			if err != nil {
				return err
			}
			return os.WriteFile(path, profile, 0o600)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
