package suite

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/report"
	"github.com/corbel-iam/corbel/bench/internal/system"
)

// askers is how many people ask, on each of the tenancies alike.
const askers = 1000

func (r *run) setUpTenants(ctx context.Context) error {
	if !r.measures("tenants") {
		return nil
	}
	program, err := r.corbelProgram(ctx)
	if err != nil {
		return err
	}
	shrink := map[string]int{"medium": 1, "small": 10}[r.Cloud]
	for _, t := range []struct {
		label   report.System
		name    string
		tenancy checkapi.Tenancy
	}{
		{report.FewWorkspaces, "few-workspaces", checkapi.Tenancy{Workspaces: askers, Members: 1}},
		{report.ManyWorkspaces, "many-workspaces", checkapi.Tenancy{Workspaces: 100_000 / shrink, Members: 1}},
		{report.ManyMembers, "many-members", checkapi.Tenancy{Workspaces: 1, Members: 50_000 / shrink}},
	} {
		slog.Info("loading", "system", t.name)
		tenants, err := system.StartTenants(ctx, &r.group, system.CorbelConfig{Name: t.name, Program: program}, t.tenancy, askers)
		if err != nil {
			return fmt.Errorf("%s: %w", t.label, err)
		}
		r.trials = append(r.trials,
			&trial{System: t.label, Scenario: report.MeByKey, Conns: r.Conns, workload: tenants.ByKey, profiler: tenants},
			&trial{System: t.label, Scenario: report.MeByToken, Conns: r.Conns, workload: tenants.ByToken, profiler: tenants})
	}
	return nil
}
