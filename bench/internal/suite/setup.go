package suite

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/proc"
	"github.com/corbel-iam/corbel/bench/internal/report"
	"github.com/corbel-iam/corbel/bench/internal/system"
)

var baseShapes = map[string]cloud.Shape{"small": cloud.Small, "medium": cloud.Medium}

var neededPrograms = map[string][]string{
	"evaluation":     {"bwrap"},
	"memcached":      {"memcached"},
	"keystone":       {"initdb", "postgres"},
	"keystone-index": {"initdb", "postgres"},
	"openfga":        {"openfga", "initdb", "postgres"},
	"spicedb":        {"spicedb", "initdb", "postgres"},
}

// findPrograms reports a missing program now, and not minutes into the run.
func (r *run) findPrograms(context.Context) error {
	for _, name := range r.Systems {
		for _, program := range neededPrograms[name] {
			if _, err := exec.LookPath(program); err != nil {
				return fmt.Errorf("%w: install it as README.md says, or leave %s out of --systems", err, name)
			}
		}
	}
	return nil
}

// setUp starts and loads the chosen systems and plans their trials.
func (r *run) setUp(ctx context.Context) (err error) {
	if r.issuer, err = checkapi.NewIssuer(checkapi.IssuerURL); err != nil {
		return err
	}
	if err := r.findDataplane(ctx); err != nil {
		return err
	}
	shape := baseShapes[r.Cloud]
	// The large clouds go first, so that nothing else is running while their loads are timed.
	if r.measures("large") {
		if r.large, r.results.Large, err = r.setUpLarge(ctx, report.CorbelLarge, r.newDataset("large", shape.Large())); err != nil {
			return err
		}
	}
	if r.measures("huge") {
		if r.huge, r.results.Huge, err = r.setUpLarge(ctx, report.CorbelHuge, r.newDataset("huge", shape.Large().Large())); err != nil {
			return err
		}
	}
	if r.measures("hard") {
		if err := r.setUpVariant(ctx, report.CorbelHard, "hard", r.newDataset("hard", shape.Hard()), r.scaleScenarios()); err != nil {
			return err
		}
	}
	r.base = r.newDataset(r.Cloud, shape)
	if r.measures("no-index") {
		if err := r.setUpVariant(ctx, report.CorbelNoIndex, "no-index", r.base, r.commonScenarios(), "--no-index"); err != nil {
			return err
		}
	}
	for _, step := range []func(context.Context, *dataset) error{r.setUpCorbel, r.setUpCluster, r.setUpMemcached, r.setUpPeers} {
		if err := step(ctx, r.base); err != nil {
			return err
		}
	}
	return nil
}

// build compiles a main package, named relative to its module's folder, into the work folder.
func (r *run) build(ctx context.Context, module, pkg string) (string, error) {
	slog.Info("building", "package", filepath.Join(module, pkg))
	program := filepath.Join(r.group.Dir, "bin", filepath.Base(pkg))
	return program, r.group.Run(ctx, proc.Command{Name: "build", Program: "go", Args: []string{"build", "-C", module, "-o", program, pkg}})
}

// corbelProgram returns the program of --corbel, or else builds it, once.
func (r *run) corbelProgram(ctx context.Context) (_ string, err error) {
	if r.Corbel == "" {
		r.Corbel, err = r.build(ctx, "..", "./cmd/corbel")
	}
	return r.Corbel, err
}

func (r *run) startCorbel(ctx context.Context, name string, data *dataset, flags ...string) (*system.Corbel, error) {
	program, err := r.corbelProgram(ctx)
	if err != nil {
		return nil, err
	}
	slog.Info("loading", "system", name)
	config := system.CorbelConfig{Name: name, Program: program, Dataplane: r.dataplane, Flags: flags, Issuer: r.issuer}
	corbel, err := system.StartCorbel(ctx, &r.group, config, data.cloud)
	if err != nil {
		return nil, err
	}
	slog.Info("applied", "system", name, "records", corbel.Records, "took", corbel.ApplyTime)
	return corbel, nil
}

func (r *run) setUpLarge(ctx context.Context, label report.System, data *dataset) (*system.Corbel, *report.Startup, error) {
	corbel, err := r.startCorbel(ctx, data.name, data)
	if err != nil {
		return nil, nil, err
	}
	startup := &report.Startup{Records: corbel.Records, Apply: corbel.ApplyTime}
	if startup.Ready, startup.ResidentBytes, err = corbel.Restart(ctx); err != nil {
		return nil, nil, err
	}
	slog.Info("restarted", "system", data.name, "ready", startup.Ready, "resident_bytes", startup.ResidentBytes)
	return corbel, startup, r.plan(ctx, entrant{name: label, system: corbel}, data, r.scaleScenarios())
}

// measurePeak notes the most memory that the huge cloud took, from its restart through every round.
func (r *run) measurePeak(context.Context) (err error) {
	if r.huge != nil {
		r.results.Huge.PeakBytes, err = r.huge.Peak()
	}
	return err
}

func (r *run) setUpVariant(ctx context.Context, label report.System, name string, data *dataset, scenarios []report.Scenario, flags ...string) error {
	corbel, err := r.startCorbel(ctx, name, data, flags...)
	if err != nil {
		return err
	}
	return r.plan(ctx, entrant{name: label, system: corbel}, data, scenarios)
}

// setUpCorbel sets up the Corbel that the goals are about, and the bare server, which needs it.
func (r *run) setUpCorbel(ctx context.Context, data *dataset) error {
	if !r.measures("corbel", "bare") {
		return nil
	}
	corbel, err := r.startCorbel(ctx, "corbel", data)
	if err != nil {
		return err
	}
	if r.measures("corbel") {
		if err := r.plan(ctx, entrant{name: report.Corbel, system: corbel}, data, r.commonScenarios()); err != nil {
			return err
		}
		if err := r.planCorbelOnly(ctx, corbel); err != nil {
			return err
		}
	}
	return r.setUpBare(ctx, corbel, data)
}

func (r *run) setUpBare(ctx context.Context, corbel *system.Corbel, data *dataset) error {
	if !r.measures("bare") {
		return nil
	}
	program, err := r.build(ctx, ".", "./cmd/bare")
	if err != nil {
		return err
	}
	bare, err := system.NewBare(ctx, program, corbel)
	if err != nil {
		return err
	}
	if err := r.plan(ctx, entrant{name: report.Bare, system: bare}, data, r.commonScenarios()); err != nil || !r.runs("new-tokens") {
		return err
	}
	return r.plan(ctx, entrant{name: report.BareVerifying, system: bare.Verifying()}, data, []report.Scenario{report.Single})
}

func (r *run) setUpMemcached(ctx context.Context, data *dataset) error {
	if !r.measures("memcached") {
		return nil
	}
	memcached, err := system.StartMemcached(ctx, &r.group, data.cloud)
	if err != nil {
		return err
	}
	return r.plan(ctx, entrant{name: report.Memcached, system: memcached}, data, r.commonScenarios())
}

func (r *run) setUpPeers(ctx context.Context, data *dataset) error {
	if !r.measures("openfga", "spicedb", "keystone", "keystone-index") {
		return nil
	}
	// Not in the work folder, which PostgreSQL's account may be unable to reach.
	dir, err := r.temporaryDir()
	if err != nil {
		return err
	}
	pg, err := system.StartPostgres(ctx, &r.group, dir)
	if err != nil {
		return err
	}
	if err := r.setUpKeystone(ctx, pg, data); err != nil {
		return err
	}
	for _, p := range []struct {
		name             string
		start            func(context.Context, *proc.Group, *system.Postgres, *cloud.Cloud) (system.Peer, error)
		uncached, cached report.System
	}{
		{"openfga", system.StartOpenFGA, report.OpenFGA, report.OpenFGACached},
		{"spicedb", system.StartSpiceDB, report.SpiceDB, report.SpiceDBCached},
	} {
		if !r.measures(p.name) {
			continue
		}
		slog.Info("loading", "system", p.name)
		peer, err := p.start(ctx, &r.group, pg, data.cloud)
		if err != nil {
			return err
		}
		for _, e := range []entrant{{name: p.uncached, system: peer.Uncached}, {name: p.cached, system: peer.Cached, cached: true}} {
			if err := r.plan(ctx, e, data, r.commonScenarios()); err != nil {
				return err
			}
		}
	}
	return nil
}

// setUpKeystone sets up the Corbels that read Keystone's tables, on the peers' PostgreSQL.
func (r *run) setUpKeystone(ctx context.Context, pg *system.Postgres, data *dataset) error {
	if !r.measures("keystone", "keystone-index") {
		return nil
	}
	program, err := r.corbelProgram(ctx)
	if err != nil {
		return err
	}
	slog.Info("loading", "system", "keystone")
	tables, err := system.LoadKeystone(ctx, pg, data.cloud, r.issuer)
	if err != nil {
		return err
	}
	for i, label := range []report.System{report.KeystoneQueries, report.KeystoneIndex} {
		name := []string{"keystone", "keystone-index"}[i]
		if !r.measures(name) {
			continue
		}
		corbel, err := tables.Start(ctx, &r.group, system.CorbelConfig{Name: name, Program: program, Issuer: r.issuer}, label == report.KeystoneIndex)
		if err != nil {
			return err
		}
		if err := r.plan(ctx, entrant{name: label, system: corbel}, data, r.commonScenarios()); err != nil {
			return err
		}
	}
	return nil
}
