package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
)

// The page is long enough to give way to the core caller, and has more outcomes than its log line holds open.
func TestALongPageIsAnsweredAndLoggedAsItsChecksAreSingly(t *testing.T) {
	t.Parallel()
	s, issuer := example(t)
	s.apply(callerRecord("/partner", `"targets":["system"]`))
	nova, token, random := s.as("/service/nova"), issuer.Token(sub("milo")), rand.New(rand.NewPCG(1, 1))
	projects, operations := []string{"web", "web-staging", "billing", "lab", "gone"}, []string{list}
	var items, asked []string
	for i := range 1000 {
		if random.IntN(5) == 0 {
			operations = [][]string{{list}, {remove}, {list, remove}, {remove, fmt.Sprint("unknown:", i, ":get")}}[random.IntN(4)]
		}
		project := projects[random.IntN(len(projects))]
		items, asked = append(items, item(project, operations...)), append(asked, project)
	}
	singly := make(map[string]admin.Answer)
	for _, text := range items {
		if _, known := singly[text]; !known {
			singly[text] = parse[batchAnswer](nova.ok(post, check.CheckPath, batch(token, text)).body).Checks[0]
		}
	}

	want := make(map[string]int)
	page := parse[batchAnswer](s.as("/partner").ok(post, check.CheckPath, batch(token, items...)).body).Checks
	for i, text := range items {
		if !reflect.DeepEqual(page[i], singly[text]) {
			t.Fatalf("check %d, %s: got %+v, want %+v", i, text, page[i], singly[text])
		}
		for operation, result := range page[i].Results {
			want[fmt.Sprintln(operation, "project:"+asked[i], cmp.Or(string(result.Reason), "allowed"))]++
		}
	}
	got := make(map[string]int)
	for text := range strings.Lines(s.log("decisions")) {
		line := parse[struct {
			Caller    string `json:"caller"`
			Decisions []struct {
				Operation string   `json:"operation"`
				Outcome   string   `json:"outcome"`
				Reason    string   `json:"reason"`
				Targets   []string `json:"targets"`
			} `json:"decisions"`
		}](text)
		for _, entry := range line.Decisions {
			for _, target := range entry.Targets {
				if line.Caller == trustDomain+"/partner" {
					got[fmt.Sprintln(entry.Operation, target, cmp.Or(entry.Reason, entry.Outcome))]++
				}
			}
		}
	}
	if !maps.Equal(got, want) || len(want) < 64 {
		t.Errorf("the log has %v, and the reply %v", got, want)
	}
}
