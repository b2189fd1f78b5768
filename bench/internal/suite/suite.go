// Package suite runs the benchmark: it sets up the chosen systems, plans a trial for each
// system and scenario, and times the trials in alternating rounds.
package suite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/proc"
	"github.com/corbel-iam/corbel/bench/internal/report"
	"github.com/corbel-iam/corbel/bench/internal/system"
)

// Options are the benchmark's flags.
type Options struct {
	Systems    []string `default:"${systems}" enum:"${systems},huge" help:"Systems to measure; large, huge and hard are Corbel on those clouds, cluster is three voters and a replica, tenants is Corbel with workspaces, console is the pages of a large one, shapes is each feature at two sizes, and evaluation is Corbel running their harnesses."`
	Scenarios  []string `default:"${scenarios}" enum:"${scenarios}" help:"Scenarios to run. Each brings in those it is compared with."`
	Cloud      string   `default:"medium" enum:"small,medium" help:"Base cloud. With small, the large and hard clouds and the large tenancies shrink tenfold too."`
	Rounds     int      `default:"5" help:"Rounds to take medians over."`
	Seconds    float64  `default:"1" help:"Length of one system's turn in a round."`
	Conns      int      `default:"32" help:"Connections for single checks."`
	BatchConns int      `default:"4" help:"Connections for batches."`
	Seed       uint64   `default:"1" help:"Seed of the clouds and the requests."`
	Corbel     string   `type:"existingfile" placeholder:"FILE" help:"Measure this binary instead of building ../cmd/corbel; cluster needs corbel-dataplane beside it."`
	Work       string   `type:"path" placeholder:"DIR" help:"Keep state files, data folders and logs in a new folder inside DIR."`
	Profiles   string   `type:"path" placeholder:"DIR" help:"Save a CPU profile of Corbel for each scenario, from an extra round."`
}

// Choices fills the variables in the tags of Options.
var Choices = map[string]string{
	"systems":   "corbel,no-index,keystone,keystone-index,large,hard,cluster,tenants,evaluation,console,shapes,bare,memcached,openfga,spicedb",
	"scenarios": "single,batch50,batch1000,latency,new-tokens,writes,flood,go-client,exchange",
}

// Validate rejects options that could measure nothing.
func (o *Options) Validate() error {
	if o.Rounds < 1 || o.Seconds < 0.1 || o.Conns < 1 || o.BatchConns < 1 {
		return errors.New("--rounds, --conns and --batch-conns must be at least 1, and --seconds at least 0.1")
	}
	return nil
}

func (o *Options) measures(systems ...string) bool { return containsAny(o.Systems, systems) }
func (o *Options) runs(scenarios ...string) bool   { return containsAny(o.Scenarios, scenarios) }

func containsAny(chosen, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(chosen, name) })
}

// run is the state of one run of the benchmark.
type run struct {
	Options
	group  proc.Group
	issuer *checkapi.Issuer
	trials []*trial
	base   *dataset
	// dataplane is the replicas' program. It, cluster, large and huge are set once they are needed.
	dataplane string
	cluster   *system.Cluster
	large     *system.Corbel
	huge      *system.Corbel
	results   report.Results
	// temporary lists the folders to remove once every process has stopped.
	temporary []string
}

// Run runs the benchmark, and leaves no process behind.
func Run(ctx context.Context, options Options) (results *report.Results, err error) {
	r := &run{Options: options}
	ctx, disconnect := context.WithCancel(ctx)
	defer func() {
		disconnect()
		err = errors.Join(err, r.cleanUp())
	}()
	for _, step := range []func(context.Context) error{r.findPrograms, r.makeWorkDir, r.setUp, r.setUpTenants, r.setUpListings, r.setUpConsole, r.measure, r.measurePeak, func(ctx context.Context) error { return r.saveProfiles(ctx, r.trials) }, r.measureEvaluation, r.measureShapes, r.measureCluster} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	r.results.Conditions = r.conditions()
	return &r.results, nil
}

func (r *run) makeWorkDir(context.Context) (err error) {
	if r.Work == "" {
		r.group.Dir, err = r.temporaryDir()
		return err
	}
	if err := os.MkdirAll(r.Work, 0o750); err != nil {
		return err
	}
	r.group.Dir, err = os.MkdirTemp(r.Work, "run-")
	slog.Info("keeping the work folder", "path", r.group.Dir)
	return err
}

func (r *run) temporaryDir() (string, error) {
	dir, err := os.MkdirTemp("", "corbel-bench-")
	if err == nil {
		r.temporary = append(r.temporary, dir)
	}
	return dir, err
}

func (r *run) cleanUp() error {
	errs := []error{r.group.Stop()}
	for _, dir := range r.temporary {
		errs = append(errs, os.RemoveAll(dir))
	}
	return errors.Join(errs...)
}

func (r *run) conditions() string {
	processor := runtime.GOARCH
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 {
			processor = strings.TrimSpace(cpus[0].ModelName + " " + processor)
		}
	}
	text := fmt.Sprintf("The %s cloud, seed %d; medians of %d alternating rounds of %g s. Client and servers share %d cores (%s); %s.",
		r.Cloud, r.Seed, r.Rounds, r.Seconds, runtime.NumCPU(), processor, runtime.Version())
	if r.Cloud != "medium" {
		text += " **The goals are set for the medium cloud, so these verdicts do not count.**"
	}
	return text
}
