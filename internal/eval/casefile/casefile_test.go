package casefile_test

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/eval/casefile"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func told(f *casefile.File) string {
	var cases []string
	for i, c := range f.Cases {
		cases = append(cases, fmt.Sprintf("%d %s/%s/%s", f.Lines[i], c.ID, c.Task, *cmp.Or(c.Expected, new("-"))))
	}
	return strings.Join(cases, ", ")
}

var files = []struct {
	name, text string
	options    casefile.Options
	// want is each case as LINE ID/TASK/EXPECTED, or else part of an error.
	want, fault string
}{
	{name: "Excel", text: "\ufeffID,Question,Answer\r\n007,\"a,\r\nb\",1.50\r\n,,\r\nx, c,\r\n", want: "2 007/a,\nb/1.50, 5 x/ c/-"},
	{name: "semicolons", text: "task;expected\na,b;1,5\n", want: "2 1/a,b/1,5"},
	{name: "tabs and an empty cell", text: "note\ttask\texpected\n\ta\tb\n", want: "2 1/a/b"},
	{name: "a separator line", text: "sep=|\ntask|expected\na|b\n", want: "3 1/a/b"},
	{name: "old Mac lines", text: "task\ra\rb\r", want: "2 1/a/-, 3 2/b/-"},
	{name: "typed with spaces", text: "task, \"expected\"\na, \"b, c\"\n", want: "2 1/a/b, c"},
	{name: "a title", text: "The 5\" quiz;;\n\nid;task;expected\na;b;c\n", want: "4 a/b/c"},
	{name: "the usual name wins", text: "input,task,output,expected\na,b,c,d\n", want: "2 1/b/d"},
	{name: "a named column is not guessed", text: "output,answer\na,b\n", options: casefile.Options{Columns: casefile.Columns{Task: "Output"}}, want: "2 1/a/b"},
	{name: "a named encoding", text: "task\ncaf\xe9\n", options: casefile.Options{Encoding: "windows-1252"}, want: "2 1/café/-"},
	{name: "JSON Lines", text: "{\"id\":1,\"prompt\":\"a\",\"answer\":1.50}\n\n{\"id\":2,\"prompt\":{\"k\": [1]},\"answer\":null}\n", want: `1 1/a/1.50, 3 2/{"k":[1]}/-`},
	{name: "a JSON array", text: "[\n {\"task\":\"a\"},\n {\"task\":\"b\",\"expected\":\"\"}\n]", want: "2 1/a/-, 3 2/b/"},

	{name: "an unnamed encoding", text: "task\ncaf\xe9\n", fault: "name its encoding"},
	{name: "no header", text: "hello,world\nquestion,mark\n", fault: `among ["hello" "world"]`},
	{name: "two candidates", text: "input,prompt\na,b\n", fault: "could be the task"},
	{name: "a missing column", text: "task\na\n", options: casefile.Options{Columns: casefile.Columns{Expected: "gold"}}, fault: "no column is called gold"},
	{name: "a bare separator", text: "task,expected\na,b\nc,d,e\n", fault: "line 3 has 3 cells"},
	{name: "an open quote", text: "task,expected\n\"a,b\nc,d\n", fault: "line 2: a quote"},
	{name: "only a header", text: "task\n", fault: "no cases"},
	{name: "only blanks", text: " \n,,\n", fault: "task"},
	{name: "cut JSON", text: "{\"task\":\"a\"}\n{\"task\":", fault: "line 2"},
	{name: "a cut array", text: "[{\"task\":\"a\"}", fault: "line 1"},
	{name: "JSON that is no case", text: "{\"task\":\"a\"}\n\"b\"", fault: "line 2: a case is an object"},
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, c := range files {
		t.Run(c.name, func(t *testing.T) {
			f, err := casefile.Read([]byte(c.text), c.options)
			if c.fault != "" {
				if err == nil || !strings.Contains(err.Error(), c.fault) {
					t.Fatalf("got %v, want an error with %q", err, c.fault)
				}
				return
			}
			if testkit.OK(t, err); told(f) != c.want {
				t.Errorf("got %q, want %q", told(f), c.want)
			}
		})
	}
}

func TestWhatIsSavedIsRead(t *testing.T) {
	text := rapid.StringMatching("[a-z0-9 ,;|\t\n\"'{=é你😀]{0,8}x[ \n\"]?")
	rapid.Check(t, func(t *rapid.T) {
		var saved bytes.Buffer
		sheet, asJSON := csv.NewWriter(&saved), rapid.Bool().Draw(t, "JSON")
		sheet.Comma, sheet.UseCRLF = rapid.SampledFrom([]rune(",;|\t")).Draw(t, "separator"), rapid.Bool().Draw(t, "CRLF")
		rows, want := [][]string{{"Expected", "id", "Task"}}, make([]spec.Case, rapid.IntRange(1, 20).Draw(t, "cases"))
		for i := range want {
			want[i] = spec.Case{ID: fmt.Sprint("c", i), Task: text.Draw(t, "task"), Expected: rapid.Ptr(text, true).Draw(t, "expected")}
			if rows = append(rows, []string{*cmp.Or(want[i].Expected, new("")), want[i].ID, want[i].Task}); asJSON {
				fmt.Fprintf(&saved, "%s\n", testkit.JSON(want[i]))
			}
		}
		if !asJSON {
			testkit.OK(t, sheet.WriteAll(rows))
		}
		data := saved.Bytes()
		if rapid.Bool().Draw(t, "UTF-16") {
			data = testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(data))
		}
		f, err := casefile.Read(data, casefile.Options{})
		if testkit.OK(t, err); !reflect.DeepEqual(f.Cases, want) {
			t.Fatalf("got %s, want %s", testkit.JSON(f.Cases), testkit.JSON(want))
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, c := range files {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := casefile.Read(data, casefile.Options{})
		if err != nil {
			return
		}
		if len(file.Cases) == 0 || len(file.Lines) != len(file.Cases) || file.Used.Task == "" || !utf8.ValidString(told(file)) {
			t.Fatalf("read %+v", file)
		}
	})
}
