package check

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

type plainQuestion struct {
	Target     map[string]string `json:"target"`
	Operations []string          `json:"operations"`
}

// plainRequest is a request as strict, reflective decoding reads it.
type plainRequest struct {
	Subject struct {
		Credential *string `json:"credential"`
		Sub        string  `json:"sub"`
		iam.ChainClaims
	} `json:"subject"`
	plainQuestion
	Checks     []plainQuestion `json:"checks"`
	Explain    bool            `json:"explain"`
	MinVersion *iam.Version    `json:"min_version"`
}

// Whatever the parser accepts, a strict decoder accepts and reads alike.
func FuzzRequest(f *testing.F) {
	for _, body := range []string{
		`{"subject":{"credential":"a.b.c","act": {"sub":"x"}},"target":{"project_id":"p\u00e9\n"},"operations":["a","b","a"],"min_version":{"identity":"raft:1@h"}}`,
		` {"checks":[{"operations":null,"target":{"system":"all"}},{"target":{"domain_id":"d"},"operations":["\ud83d\ude00"]}],"subject":{"sub":"u"},"explain":true} `,
		`{"subject":{},"target":{"project_id":"a","project_\u0069d":"b"}}`,
		`{"subject":{},"target":{"project_id":"\ud800"}}`,
		`{"subject":{"act":{"a":1,"a":2}},"target":{"system":"all"},}`,
		`{"subject":{},"checks":[{"target":{"system":"all"}},]}`,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var p parser
		if p.parse(body, true) != nil {
			return
		}
		var want plainRequest
		testkit.OK(t, json.Unmarshal(body, &want, json.RejectUnknownMembers(true)))
		if !p.batch {
			want.Checks = []plainQuestion{want.plainQuestion}
		}
		if len(want.Checks) != len(p.targets) || p.sub != want.Subject.Sub || (p.credential == nil) != (want.Subject.Credential == nil) ||
			p.credential != nil && string(p.credential) != *want.Subject.Credential ||
			string(testkit.JSON(p.claims)) != string(testkit.JSON(want.Subject.ChainClaims)) || fmt.Sprint(p.minVersion) != fmt.Sprint(want.MinVersion) {
			t.Fatalf("got %+v, want %+v", p.request, want)
		}
		for i, q := range want.Checks {
			target := map[iam.TargetKind][2]string{
				iam.SystemTarget: {"system", "all"}, iam.DomainTarget: {"domain_id", p.targets[i].ID}, iam.ProjectTarget: {"project_id", p.targets[i].ID},
			}[p.targets[i].Kind]
			got := slices.Sorted(slices.Values(p.operationsOf(i)))
			if len(q.Target) != 1 || q.Target[target[0]] != target[1] || !slices.Equal(got, slices.Compact(slices.Sorted(slices.Values(q.Operations)))) {
				t.Errorf("check %d is %v %q, want %+v", i, p.targets[i], got, q)
			}
		}
	})
}

func TestManyOperationsAreEachAskedOnce(t *testing.T) {
	var names []string
	for i := range 100 {
		names = append(names, fmt.Sprint(i%40))
	}
	if got := distinct(slices.Clone(names)); !slices.Equal(got, names[:40]) {
		t.Errorf("got %q", got)
	}
}

// Users' text stays text in the log, and no decision is left out of it.
func FuzzLogLine(f *testing.F) {
	f.Add("a\"b\n\\", "\x7f\u2028é", uint8(40))
	f.Fuzz(func(t *testing.T, operation, id string, n uint8) {
		operation, id = strings.ToValidUTF8(operation, ""), strings.ToValidUTF8(id, "")
		var l logLine
		var want, got []string
		l.begin(iam.Instant(1<<60).Time(), id)
		l.beginDecisions([]byte("{}"))
		for i := range int(n) {
			o := outcome{name: allowed, operation: fmt.Sprint(operation, i%20)}
			l.entry(o).add(iam.Target{Kind: iam.ProjectTarget, ID: id})
			want = append(want, o.operation+"project:"+id)
		}
		l.endDecisions()
		var line struct {
			Decisions []struct {
				Operation string   `json:"operation"`
				Targets   []string `json:"targets"`
			} `json:"decisions"`
		}
		text := jsontext.Value(l.end())
		testkit.OK(t, json.Unmarshal(text, &line))
		for _, entry := range line.Decisions {
			for _, target := range entry.Targets {
				got = append(got, entry.Operation+target)
			}
		}
		slices.Sort(want)
		if slices.Sort(got); !slices.Equal(got, want) || strings.Count(string(text), "\n") != 1 {
			t.Errorf("the line is %s", text)
		}
	})
}

// pageOf returns a batch of n checks, each made by putting its number in a format.
func pageOf(format string, n int) string {
	checks := make([]string, n)
	for i := range checks {
		checks[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(checks, ",")
}

// Folding changes neither what is read nor what is refused.
func FuzzPage(f *testing.F) {
	const plain = `{"target":{"project_id":"p%d"},"operations":["a"]}`
	for _, format := range []string{
		plain,
		` { "operations" : ["a", "b", "a"], "target" : { "project_id" : "p%d" } }`,
		`{"target":{"project_id":"p%d"}}`,
		`{"target":{"project_id":"p%d"}},{"target":{"system":"all"},"operations":["b"]}`,
		`{"target":{"system":"all"},"operations":["project_id","p%d"]}`,
		`{"target":{"project_id":"\u0070%d"}}`,
		`{"target":{"project_id":"é%d"}}`,
	} {
		f.Add(`{"subject":{"sub":"u"},"checks":[`, format, `]}`, uint16(60))
	}
	f.Add(`{"checks":[{"target":{"domain_id":"d"}},`, plain, `,{"target":{"project_id":"z"},"operations":["a","b"]},{"target":{"project_id":""}}],"subject":{}}`, uint16(60))
	f.Add(`{"checks":[`, plain, `,{"target":{"project_id":"z"},"operations":["b"]}],"subject":{"act":{"project_id":"x"}}}`, uint16(60))
	f.Add(`{"subject":{},"checks":[`+pageOf(`{"target":{"project_id":"q%d"},"operations":["b"]}`, 9)+`,`, plain, `,`+pageOf(`{"target":{"project_id":"r%d"}}`, 9)+`]}`, uint16(60))
	f.Add(`{"target":{"system":"all"},"subject":{"act":[`, `{"project_id":"p%d"}`, `]}}`, uint16(90))
	f.Add(`{"subject":{},"checks":[`, plain, `]}`, uint16(MaxDecisions))
	f.Add(`{"subject":{},"checks":[`, plain, `]}`, uint16(MaxDecisions+1))
	f.Add(`{"subject":{},"checks":[`, `{"target":{"project_id":"p%d"},"operations":["a","a"]}`, `]}`, uint16(MaxDecisions/2+1))
	f.Fuzz(func(t *testing.T, before, format, after string, n uint16) {
		if len(format)*int(n) > MaxBodyBytes {
			return
		}
		body := []byte(before + pageOf(format, int(n)) + after)
		var folded, whole parser
		got, want := folded.parse(body, false), whole.parseWhole(body, false)
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", got, want)
		} else if want != nil {
			return
		}
		if folded.decisions != whole.decisions || !slices.Equal(folded.targets, whole.targets) || string(testkit.JSON(folded.claims)) != string(testkit.JSON(whole.claims)) {
			t.Fatalf("got %+v, want %+v", folded.request, whole.request)
		}
		for i := range whole.targets {
			if !slices.Equal(folded.operationsOf(i), whole.operationsOf(i)) {
				t.Fatalf("check %d asks %q, want %q", i, folded.operationsOf(i), whole.operationsOf(i))
			}
		}
	})
}

func TestEachRunOfAPageIsReadAsThreeChecks(t *testing.T) {
	var p parser
	run := pageOf(`{"target": {"project_id": "p%d"}, "operations": ["a"]}`, 100)
	testkit.OK(t, p.parse([]byte(`{"subject":{},"checks":[`+run+`,{"target":{"domain_id":"d"}},`+run+`]}`), false))
	if len(p.targets) != 201 || len(p.page.targets) > 8 {
		t.Errorf("got %d targets from %d checks", len(p.targets), len(p.page.targets))
	}
}
