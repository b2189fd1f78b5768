package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const mib = 1 << 20

// gauge is something that must not keep growing: between a soak's second quarter and its last, it may rise by slack.
type gauge struct {
	name   string
	metric string // or else it is the size of some files
	files  func(path string) bool
	slack  float64
}

func isWriteAheadLog(path string) bool { return filepath.Ext(path) == ".log" }

var gauges = []gauge{
	{name: "goroutines", metric: "go_goroutines", slack: 15},
	{name: "open files", metric: "process_open_fds", slack: 20},
	// The collector's next goal leaves out what was allocated since it ran.
	{name: "twice the live heap", metric: "go_memstats_next_gc_bytes", slack: 2 * mib},
	{name: "resident memory", metric: "process_resident_memory_bytes", slack: 8 * mib},
	{name: "write-ahead logs", files: isWriteAheadLog, slack: 8 * mib},
	{name: "other files", files: func(path string) bool { return !isWriteAheadLog(path) }, slack: 8 * mib},
}

// vitals is each gauge of one node.
type vitals []float64

// keptWrites is how many later writes, and so about four rounds of faults, a write must outlive before its domain is deleted.
const keptWrites = 1000

// soak goes on with the faults on a state of constant size, but lets a voter and a replica live, and watches them.
func (r *faultRun) soak(next func() []fault) (rounds int) {
	r.spared, r.cleared = []*host{r.voters[1], r.replicas[0]}, make(map[string]bool)
	operators, samples := make(map[*host]*client), make(map[*host][]vitals)
	for _, h := range slices.Concat(r.voters, r.spared) {
		operators[h] = h.with(r.operatorSVID)
	}
	r.fillBuffers(operators[r.spared[0]])
	for end := time.Now().Add(*faultSoak); !r.t.Failed() && time.Now().Before(end); rounds++ {
		r.round(next()...)
		r.awaitWrites(2 * keptEntries)
		r.clearOldWrites(operators)
		for _, h := range r.spared {
			samples[h] = append(samples[h], r.measure(h, operators[h]))
		}
	}
	for _, h := range r.spared {
		expectFlat(r.t, h.name, samples[h])
	}
	return rounds
}

// insist repeats a request until it succeeds.
func (r *faultRun) insist(c *client, method, path, body string) (got reply) {
	testkit.Eventually(r.t, method+" "+path+" succeeds", func() (ok bool) {
		got, _, ok = r.send(r.t.Context(), "a voter", c, method, path, body)
		return ok
	})
	return got
}

// fillBuffers renames some groups, and changes a secret, over and over, until Pebble's tables in memory
// and their logs are at full size in both Raft groups. At a soak's pace they would take hours to get there.
func (r *faultRun) fillBuffers(operator *client) {
	const records, bytes, total = 256, 500, 64 * mib
	for pass := range total / (records * bytes) {
		var body strings.Builder
		for i := range records {
			fmt.Fprintf(&body, `{"kind":"group","id":"filler-%d","domain_id":"d","name":"%0*d"}`+"\n", i, bytes, pass*records+i)
		}
		r.insist(operator, post, api.ApplyPath, body.String())
	}
	const secretBytes = 32 << 10
	person := r.person.on(&server{public: r.spared[0].public})
	for pass := range total / secretBytes {
		testkit.Eventually(r.t, "a secret is saved", func() bool {
			got, err := person.try("PUT /secrets/filler", fmt.Sprintf(`{"value":"%0*d"}`, secretBytes, pass))
			return r.served("saving a secret", r.spared[0].name, got, err)
		})
	}
}

// clearOldWrites deletes the domains of old writes, if every voter has them.
func (r *faultRun) clearOldWrites(operators map[*host]*client) {
	holders := make(map[string]int)
	for _, h := range r.voters {
		for domain := range domainsIn(r.insist(operators[h], get, api.ExportPath, "").body) {
			holders[domain]++
		}
	}
	r.adding.Lock()
	old := r.writes[:max(0, len(r.writes)-keptWrites)]
	r.adding.Unlock()
	var deletions strings.Builder
	for _, w := range old {
		if holders[w.name()] == len(r.voters) {
			r.cleared[w.name()] = true
			fmt.Fprintf(&deletions, `{"kind":"domain","id":%q,"delete":true}`+"\n", w.name())
		}
	}
	if deletions.Len() > 0 {
		r.insist(operators[r.spared[0]], post, api.ApplyPath, deletions.String())
	}
}

func (r *faultRun) measure(h *host, c *client) (v vitals) {
	testkit.Eventually(r.t, h.name+" collects its garbage", func() bool {
		got, err := c.try(get, "/debug/pprof/heap?gc=1", "")
		return err == nil && got.status == http.StatusOK
	})
	metrics := c.ok(get, "/metrics", "").body
	for _, g := range gauges {
		var value float64
		if g.metric != "" {
			_, rest, _ := strings.Cut(metrics, "\n"+g.metric+" ")
			number, _, _ := strings.Cut(rest, "\n")
			value = testkit.Must(strconv.ParseFloat(number, 64))
		} else {
			testkit.OK(r.t, filepath.Walk(h.dir, func(path string, info fs.FileInfo, err error) error {
				if err == nil && g.files(path) { // else it has just been deleted
					value += float64(info.Size())
				}
				return nil
			}))
		}
		v = append(v, value)
	}
	return v
}

func expectFlat(t *testing.T, node string, samples []vitals) {
	quarter := len(samples) / 4
	if quarter < 2 {
		t.Errorf("%d rounds are too few to show a trend", len(samples))
		return
	}
	median := func(part, gauge int) float64 {
		var values []float64
		for _, v := range samples[part*quarter:][:quarter] {
			values = append(values, v[gauge])
		}
		return slices.Sorted(slices.Values(values))[quarter/2]
	}
	for i, g := range gauges {
		t.Logf("%s, %s: first %.0f, each quarter's median %.0f %.0f %.0f %.0f, last %.0f",
			node, g.name, samples[0][i], median(0, i), median(1, i), median(2, i), median(3, i), samples[len(samples)-1][i])
		if growth := median(3, i) - median(1, i); growth > g.slack {
			t.Errorf("%s, %s: grew by %.0f, and may by %.0f", node, g.name, growth, g.slack)
		}
	}
}
