package suite

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/report"
	"github.com/corbel-iam/corbel/bench/internal/system"
)

// cachedRequests is how many distinct requests of each size a fully cached peer is sent.
var cachedRequests = map[int]int{1: 100, 50: 20, 1000: 4}

// dataset is a cloud and the questions that every system holding it is asked.
type dataset struct {
	name   string
	cloud  *cloud.Cloud
	bySize map[int][]cloud.Question
}

func (r *run) newDataset(name string, shape cloud.Shape) *dataset {
	return &dataset{name: name, cloud: cloud.Generate(shape, r.Seed), bySize: map[int][]cloud.Question{}}
}

// questions returns a single check for each user, or enough batches to name each project
// several times over.
func (r *run) questions(data *dataset, size int) []cloud.Question {
	if data.bySize[size] == nil {
		count := len(data.cloud.Asked())
		if size > 1 {
			count = min(30*len(data.cloud.Projects), 600_000) / size
		}
		data.bySize[size] = data.cloud.Questions(count, size, r.Seed)
		r.results.Questions = append(r.results.Questions,
			report.Questions{Cloud: data.name, Count: count, Size: size, AllowedShare: cloud.AllowedShare(data.bySize[size])})
	}
	return data.bySize[size]
}

// commonScenarios returns the chosen scenarios that every system can run.
func (r *run) commonScenarios() []report.Scenario {
	chosen := map[report.Scenario]bool{
		report.Single:    r.runs("single", "new-tokens", "writes"),
		report.Batch50:   r.runs("batch50"),
		report.Batch1000: r.runs("batch1000"),
		report.Latency:   r.runs("latency", "writes", "flood", "go-client"),
	}
	return slices.DeleteFunc(slices.Clone(scenarioOrder), func(s report.Scenario) bool { return !chosen[s] })
}

// scaleScenarios returns the chosen scenarios that the large, huge and hard clouds have goals for.
func (r *run) scaleScenarios() []report.Scenario {
	return slices.DeleteFunc(r.commonScenarios(), func(s report.Scenario) bool { return s != report.Single && s != report.Batch1000 })
}

// entrant is a system as it appears in the report.
type entrant struct {
	name   report.System
	system system.System
	// cached limits it to a few requests, which are sent once before each turn.
	cached bool
}

// plan adds a trial for each scenario. Scenarios of one request size share a workload.
func (r *run) plan(ctx context.Context, e entrant, data *dataset, scenarios []report.Scenario) error {
	slog.Info("preparing requests", "system", e.name)
	workloads := map[int]*load.Workload{}
	for _, scenario := range scenarios {
		size := scenario.Size()
		if workloads[size] == nil {
			questions := r.questions(data, size)
			if e.cached {
				questions = questions[:cachedRequests[size]]
			}
			workload, err := e.system.Prepare(ctx, questions)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", e.name, scenario, err)
			}
			workloads[size] = workload
		}
		t := &trial{System: e.name, Scenario: scenario, Conns: r.conns(scenario), workload: workloads[size], prime: e.cached}
		t.profiler, _ = e.system.(profiler)
		r.trials = append(r.trials, t)
	}
	return nil
}

func (r *run) conns(scenario report.Scenario) int {
	switch {
	case scenario == report.Latency:
		return 1
	case scenario.Size() > 1:
		return r.BatchConns
	default:
		return r.Conns
	}
}
