// Package report holds a run's measurements and writes them as Markdown.
package report

import (
	"math"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/load"
)

// System names a measured server.
type System string

// The measured servers.
const (
	Corbel           System = "Corbel"
	CorbelNoIndex    System = "Corbel, no index"
	KeystoneQueries  System = "Corbel on Keystone, by queries"
	KeystoneIndex    System = "Corbel on Keystone, by index"
	CorbelLarge      System = "Corbel, large cloud"
	CorbelHuge       System = "Corbel, huge cloud"
	CorbelHard       System = "Corbel, hard cloud"
	GoClient         System = "Corbel, through the Go client"
	GoClientUnlogged System = "Corbel, through the Go client with no log"
	Voter            System = "Corbel, a voter of three"
	Replica          System = "Corbel, a replica"
	OneVoter         System = "Corbel, one voter"
	ThreeVoters      System = "Corbel, three voters and a replica"
	FewWorkspaces    System = "Corbel, few workspaces"
	ManyWorkspaces   System = "Corbel, many workspaces"
	ManyMembers      System = "Corbel, many members"
	BareVerifying    System = "bare, verifying a signature"
	Bare             System = "bare net/http over mTLS"
	Memcached        System = "memcached, GET of 2 KB"
	OpenFGA          System = "OpenFGA, no cache"
	OpenFGACached    System = "OpenFGA, fully cached"
	SpiceDB          System = "SpiceDB, no cache"
	SpiceDBCached    System = "SpiceDB, fully cached"
)

// Scenario names a kind of load.
type Scenario string

// The kinds of load.
const (
	Single         Scenario = "single"
	Batch50        Scenario = "batch50"
	Batch1000      Scenario = "batch1000"
	Latency        Scenario = "latency"
	NewTokens      Scenario = "new-tokens"
	SingleWriting  Scenario = "single-with-writes"
	LatencyWriting Scenario = "latency-with-writes"
	GrantWrites    Scenario = "grant-writes"
	LatencyFlooded Scenario = "latency-with-flood"
	Paced          Scenario = "paced"
	PacedFlooded   Scenario = "paced-with-flood"
	Exchange       Scenario = "exchange"
	ExchangeNew    Scenario = "exchange-of-new-tokens"
	MeByKey        Scenario = "me-by-key"
	MeByToken      Scenario = "me-by-token"
)

// WritesPerSecond is the pace of grant writes in the scenarios that have them.
const WritesPerSecond = 500

// PacedPerSecond is the pace of checks in the paced scenarios.
const PacedPerSecond = 2000

// Size returns the number of decisions in each of the scenario's requests.
func (s Scenario) Size() int {
	if size, ok := map[Scenario]int{Batch50: 50, Batch1000: 1000}[s]; ok {
		return size
	}
	return 1
}

// Series is one system's rounds in one scenario.
type Series struct {
	System   System
	Scenario Scenario
	Conns    int
	Rounds   []load.Result
	// Beside holds the writes or the flood that went on during each round, if any did.
	Beside []load.Result
}

// Questions describes one list of questions.
type Questions struct {
	Cloud        string
	Count, Size  int
	AllowedShare float64
}

// Startup is what it took Corbel to load a cloud and to come back after a restart.
type Startup struct {
	Records       int
	Apply, Ready  time.Duration
	ResidentBytes uint64
	// PeakBytes is the most that was resident from the restart to the last round.
	PeakBytes uint64
}

// Failover is what clients saw while leaders were killed.
type Failover struct {
	// Resumed holds, for each kill, the time until a surviving voter acknowledged a write.
	Resumed []time.Duration
	// Answered and Refused count the checks that a replica was sent meanwhile.
	Answered, Refused int
	SlowestCheck      time.Duration
}

// Cluster is what was measured of replication outside the rounds.
type Cluster struct {
	// Propagation holds, for each write, the time from its acknowledgement to its effect on a replica.
	Propagation []time.Duration
	Failover    Failover
	// Seed is how long a new replica of the large cloud took to be ready.
	Seed       time.Duration
	SeedGrants int
}

// Results is everything that one run measured.
type Results struct {
	// Conditions describes the run's settings and machine in a few sentences.
	Conditions string
	Questions  []Questions
	Series     []*Series
	// Verify holds the time of one signature verification, in microseconds, for each round.
	Verify []float64
	// Large and Huge are nil unless those clouds were loaded.
	Large, Huge *Startup
	// Cluster is nil unless the cluster was measured.
	Cluster *Cluster
	// Evaluation is blank unless that was measured.
	Evaluation Evaluation
	// Growth is empty unless the shapes were measured.
	Growth []*Growth
}

// find returns a series, or an empty one if it was not measured. The figures of an empty
// series are NaN, and so is everything computed from them.
func (r *Results) find(system System, scenario Scenario) *Series {
	for _, s := range r.Series {
		if s.System == system && s.Scenario == scenario {
			return s
		}
	}
	return &Series{System: system, Scenario: scenario}
}

func (s *Series) rates() []float64 {
	return each(s.Rounds, func(r load.Result) float64 { return r.Rate() * float64(s.Scenario.Size()) })
}

// rate is in decisions a second.
func (s *Series) rate() float64 { return median(s.rates()) }

func (s *Series) besideRate() float64 { return median(each(s.Beside, load.Result.Rate)) }

// cpu is in microseconds of the server's time a decision.
func (s *Series) cpu() float64 {
	return median(each(s.Rounds, func(r load.Result) float64 {
		return Micros(r.ServerCPU) / float64(r.Requests*s.Scenario.Size())
	}))
}

func (s *Series) p50() float64 {
	return median(each(s.Rounds, func(r load.Result) float64 { return Micros(r.P50) }))
}

func (s *Series) p99() float64 {
	return median(each(s.Rounds, func(r load.Result) float64 { return Micros(r.P99) }))
}

// Micros returns d in microseconds.
func Micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func each(rounds []load.Result, figure func(load.Result) float64) []float64 {
	figures := make([]float64, len(rounds))
	for i, round := range rounds {
		figures[i] = figure(round)
	}
	return figures
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
