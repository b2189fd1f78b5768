package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestAKillLosesNoWriteAndNoDecision(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	ops, nova, token := s.as("/corbel/operator/ops"), s.as("/service/nova"), issuer.Token(sub("ada"))
	random := rand.New(rand.NewPCG(1, 2))
	var next, writes atomic.Int64
	var mu sync.Mutex
	var written, answered []string
	// hammer sends requests, each about a new id, until the server is gone.
	hammer := func(c *client, path string, body func(id string) string, acknowledged *[]string) {
		for {
			id := fmt.Sprint("id-", next.Add(1))
			r, err := c.try(post, path, body(id))
			if err != nil {
				return
			}
			if r.status != http.StatusOK {
				t.Errorf("%s: %s", path, r.body)
				return
			}
			mu.Lock()
			*acknowledged = append(*acknowledged, id)
			writes.Store(int64(len(written)))
			mu.Unlock()
		}
	}
	for range 5 {
		var clients sync.WaitGroup
		for range 3 {
			clients.Go(func() {
				hammer(ops, api.ApplyPath, func(id string) string { return fmt.Sprintf(`{"kind":"domain","id":%q}`, id) }, &written)
			})
			clients.Go(func() {
				hammer(nova, check.CheckPath, func(id string) string { return question(token, "domain:"+id, list) }, &answered)
			})
		}
		enough := writes.Load() + 5 + random.Int64N(60)
		testkit.Eventually(t, "some writes are done", func() bool { return writes.Load() >= enough })
		s.kill()
		clients.Wait()
		s.start()
		s.awaitReady()
	}

	export := s.run("", "export")
	for _, id := range written {
		contains(t, export, `"id":"`+id+`"`)
		nova.expect("allowed", token, "domain:"+id, list)
	}
	logged := make(map[string]bool)
	for text := range strings.Lines(s.log("decisions")) {
		logged[parse[struct {
			Decisions [1]struct {
				Targets [1]string `json:"targets"`
			} `json:"decisions"`
		}](text).Decisions[0].Targets[0]] = true
	}
	for _, id := range answered {
		if !logged["domain:"+id] {
			t.Errorf("the check of %s was answered, and is not in the log", id)
		}
	}
	if len(answered) == 0 {
		t.Error("no check was answered")
	}
}

// bigFile returns records, in the domain big, that take several log entries.
func bigFile() (text string, records int) {
	const domain = "big"
	var b strings.Builder
	records = 6000
	fmt.Fprintf(&b, `{"kind":"domain","id":%q}`+"\n", domain)
	for i := range records {
		fmt.Fprintf(&b, `{"kind":"project","id":"%s-%d","name":%q,"domain_id":%[1]q}`+"\n", domain, i, strings.Repeat("n", 2000))
	}
	return b.String(), records
}

func TestALargeWriteTakesEffectWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	ops, nova, token := s.as("/corbel/operator/ops"), s.as("/service/nova"), issuer.Token(sub("ada"))
	version := func() string { return string(parse[written](ops.ok(get, "/v4/node", "").body).Version) }
	text, records := bigFile()

	before, finished := version(), make(chan bool)
	go func() {
		r, err := ops.try(post, api.ApplyPath, text)
		finished <- err == nil && r.status == http.StatusOK
	}()
	testkit.Eventually(t, "a part has been staged", func() bool { return version() != before })
	s.kill()
	acknowledged := <-finished
	s.start()
	s.awaitReady()
	if n := strings.Count(s.run("", "export"), `"domain_id":"big"`); n != records && (n != 0 || acknowledged) {
		t.Fatalf("%d of %d records are there; acknowledged: %v", n, records, acknowledged)
	}

	s.apply(text)
	nova.expect("allowed", token, "project:big-5999", list)
	s.kill()
	s.start()
	s.awaitReady()
	nova.expect("allowed", token, "project:big-0", list)
	contains(t, ops.ok(del, "/v4/domains/big", "").body, fmt.Sprintf(`"deleted":%d`, records+1))
	nova.expect("no_grant", token, "project:big-0", list)
}
