package authzen

import (
	"testing"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/problem"
)

// A body is refused as the client's fault, or else asks whole questions.
func FuzzRequest(f *testing.F) {
	const single = `"subject":{"type":"user","id":"u","properties":{"credential":"a.b.c","act":{"sub":"x"}}},"action":{"name":"a"},"resource":{"type":"project","id":"p"}`
	for _, body := range []string{
		`{` + single + `,"context":{"min_version":{"identity":"raft:1@h"}}}`,
		`{` + single + `,"evaluations":[{},null,{"resource":{"type":"disk","id":"1","properties":{"domain_id":"d"}}},{"subject":{"type":"user","id":"v"}}]}`,
		`{"evaluations":[{},`, `{"evaluations":{}}`, `{"evaluations":[1]}`, `7`,
	} {
		f.Add([]byte(body), true)
	}
	f.Fuzz(func(t *testing.T, body []byte, many bool) {
		q := query{many: many}
		if _, err := q.Parse(body); problem.Is(err, problem.BadRequest) || problem.Is(err, problem.TooLarge) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		asked := 0
		for _, run := range q.runs {
			for _, question := range run.questions {
				if asked++; run.subject.Sub == "" || question.Operation == "" || question.Target.Kind == 0 {
					t.Errorf("%+v asks %+v", run.subject, question)
				}
			}
		}
		if asked == 0 || asked > check.MaxDecisions || asked > 1 && !q.many {
			t.Errorf("%d questions; a list: %v", asked, q.many)
		}
	})
}
