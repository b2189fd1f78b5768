package targetheader

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Each header's target, or "" if it is an error. A newline separates its lines.
var cases = map[string]string{
	`project="web"`:                "project:web",
	`project=web`:                  "project:web",
	`project="7c1e \"x\""`:         `project:7c1e "x"`,
	`domain="acme";name="Acme"`:    "domain:acme",
	`system-scope="all"`:           "system",
	`region="eu", project="web"`:   "project:web",
	`project="a", project="b"`:     "project:b",
	"region=eu\nproject=web":       "project:web",
	"project=web\ndomain=acme":     "",
	`project="web", domain="acme"`: "",
	`project="web", system-scope`:  "",
	`system-scope`:                 "",
	`system-scope="none"`:          "",
	`project=""`:                   "",
	`project=007`:                  "",
	`project=7c1e`:                 "",
	`project=("a" "b")`:            "",
	`project=:d2Vi:`:               "",
	`project=%"web`:                "",
	`project=@`:                    "",
	`project="web`:                 "",
	`Project="web"`:                "",
	`region="eu"`:                  "",
	``:                             "",

	`project=` + strings.Repeat("x", iam.MaxIDBytes+1): "",
}

func TestParse(t *testing.T) {
	for header, want := range cases {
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
	for header := range cases {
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
