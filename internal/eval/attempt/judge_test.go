package attempt

import (
	"strings"
	"testing"
)

// verdicts has judges' replies, and what each is at a threshold of 0.5.
var verdicts = map[string]Verdict{
	`{"score":0.5}`: Passed,
	"So:\n```json\n{\"reason\":\"a } b\",\"score\":1,\"more\":{}}\n```": Passed,
	`{"score":0}`:             Failed,
	`{"score":0.49}`:          Failed,
	``:                        Errored,
	`0.9`:                     Errored,
	`}{`:                      Errored,
	`{"score":null}`:          Errored,
	`{"score":"1"}`:           Errored,
	`{"score":true}`:          Errored,
	`{"score":-0.1}`:          Errored,
	`{"score":1.01}`:          Errored,
	`{"score":1e999}`:         Errored,
	`{"score":0,"score":1}`:   Errored,
	`{"score":1} {"score":0}`: Errored,
	`{"verdict":{"score":1}}`: Errored,
	`{"score":1,"reason":"cu`: Errored,
}

func TestOnlyOneScoreInRangeIsAVerdict(t *testing.T) {
	for reply, want := range verdicts {
		got, err := readVerdict(reply, 0.5)
		if err != nil {
			got.verdict = Errored
		}
		if got.verdict != want || (got.score == nil) != (want == Errored) {
			t.Errorf("%s: got %+v, %v; want %s", reply, got, err, want)
		}
	}
}

func FuzzReadVerdict(f *testing.F) {
	for reply := range verdicts {
		f.Add(reply)
	}
	f.Fuzz(func(t *testing.T, reply string) {
		got, err := readVerdict(reply, 0.5)
		if err == nil && (!strings.Contains(reply, "{") || !(*got.score >= 0 && *got.score <= 1) || (got.verdict == Passed) != (*got.score >= 0.5)) {
			t.Fatalf("got %s with %v", got.verdict, *got.score)
		}
	})
}
