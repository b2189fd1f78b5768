package e2e

import (
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/testkit"
)

const mib = 1 << 20

// gauge is something that must not keep growing. Between a soak's second quarter
// and its last it may rise by slack, and by perWrite for each write, as each adds a record.
type gauge struct {
	name            string
	metric          string // or else it is the size of some files
	files           func(path string) bool
	slack, perWrite float64
}

func isWriteAheadLog(path string) bool { return filepath.Ext(path) == ".log" }

var gauges = []gauge{
	{name: "goroutines", metric: "go_goroutines", slack: 15},
	{name: "open files", metric: "process_open_fds", slack: 20},
	{name: "live heap", metric: "go_memstats_heap_alloc_bytes", slack: 3 * mib, perWrite: 400},
	// Pebble's tables in memory, and their logs on disk, fill to 32 MiB and start again.
	{name: "resident memory", metric: "process_resident_memory_bytes", slack: 72 * mib, perWrite: 400},
	{name: "write-ahead logs", files: isWriteAheadLog, slack: 72 * mib},
	{name: "other files", files: func(path string) bool { return !isWriteAheadLog(path) }, slack: 8 * mib, perWrite: 400},
}

// vitals is each gauge of one node, after so many writes.
type vitals struct {
	writes int64
	values []float64
}

// soak goes on with the faults, but lets a voter and a replica live, and watches them.
func (r *faultRun) soak(next func() []fault) (rounds int) {
	r.spared = []*host{r.voters[1], r.replicas[0]}
	clients, samples := make(map[*host]*client), make(map[*host][]vitals)
	for _, h := range r.spared {
		clients[h] = h.with(r.operatorSVID)
	}
	for end := time.Now().Add(*faultSoak); !r.t.Failed() && time.Now().Before(end); rounds++ {
		r.round(next()...)
		r.awaitWrites(2 * keptEntries)
		for _, h := range r.spared {
			samples[h] = append(samples[h], r.measure(h, clients[h]))
		}
	}
	for _, h := range r.spared {
		expectFlat(r.t, h.name, samples[h])
	}
	return rounds
}

func (r *faultRun) measure(h *host, c *client) vitals {
	testkit.Eventually(r.t, h.name+" collects its garbage", func() bool {
		got, err := c.try(get, "/debug/pprof/heap?gc=1", "")
		return err == nil && got.status == http.StatusOK
	})
	metrics, v := c.ok(get, "/metrics", "").body, vitals{writes: r.acknowledged.Load()}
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
		v.values = append(v.values, value)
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
			values = append(values, v.values[gauge])
		}
		return slices.Sorted(slices.Values(values))[quarter/2]
	}
	writes := float64(samples[3*quarter].writes - samples[quarter].writes)
	for i, g := range gauges {
		t.Logf("%s, %s: first %.0f, each quarter's median %.0f %.0f %.0f %.0f, last %.0f",
			node, g.name, samples[0].values[i], median(0, i), median(1, i), median(2, i), median(3, i), samples[len(samples)-1].values[i])
		if growth, allowed := median(3, i)-median(1, i), g.slack+g.perWrite*writes; growth > allowed {
			t.Errorf("%s, %s: grew by %.0f over %.0f writes, and may by %.0f", node, g.name, growth, writes, allowed)
		}
	}
}
