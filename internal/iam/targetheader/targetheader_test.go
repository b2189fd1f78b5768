package targetheader

import (
	"encoding/json/v2"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// cases returns each header's target, or "" if it is an error. A newline
// separates its lines. The Python package is held to the same file.
func cases(t testing.TB) (targets map[string]string) {
	testkit.OK(t, json.Unmarshal(testkit.Must(os.ReadFile("testdata/headers.json")), &targets))
	targets["project="+strings.Repeat("x", iam.MaxIDBytes+1)] = ""
	return targets
}

func TestParse(t *testing.T) {
	for header, want := range cases(t) {
		got, err := Parse(strings.Split(header, "\n"))
		if got.String() != want || (err == nil) != (want != "") || errors.Is(err, ErrAbsent) {
			t.Errorf("%s: got %q, %v; want %q", header, got, err, want)
		}
	}
	if _, err := Parse(nil); !errors.Is(err, ErrAbsent) {
		t.Errorf("with no header: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for header := range cases(f) {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		got, err := Parse(strings.Split(header, "\n"))
		if err != nil {
			if got != (iam.Target{}) {
				t.Fatalf("%s came with %v", got, err)
			}
			return
		}
		plain := `system-scope="all"`
		if got != iam.System {
			plain = strings.TrimSuffix(got.Kind.Prefix(), ":") + "=" + strconv.Quote(got.ID)
		}
		if again, err := Parse([]string{plain}); again != got {
			t.Fatalf("%s, written as %s, reads as %s, %v", got, plain, again, err)
		}
	})
}
