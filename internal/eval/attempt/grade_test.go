package attempt

import (
	"context"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestJSONNumbersAreEqualByValue(t *testing.T) {
	numbers := rapid.SliceOfN(rapid.StringMatching(`-?(0|1[01]{0,2})(\.[01]{1,2})?([eE][-+]?[012])?`), 20, 20)
	rapid.Check(t, func(t *rapid.T) {
		texts := append(numbers.Draw(t, "numbers"), "9007199254740992", "9007199254740993", "1e999", "10e998")
		for _, x := range texts {
			for _, y := range texts {
				first, _ := new(big.Rat).SetString(x)
				second, _ := new(big.Rat).SetString(y)
				got, err := grade(t.Context(), &spec.Grader{Kind: spec.JSONEqual}, "["+x+"]", "["+y+"]")
				if testkit.OK(t, err); (got.verdict == Passed) != (first.Cmp(second) == 0) {
					t.Fatalf("%s against %s %s", x, y, got.verdict)
				}
			}
		}
	})
}

func TestACostlyPatternCanBeStopped(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got, err := grade(ctx, &spec.Grader{Kind: spec.Regex}, strings.Repeat(`[ab]{1000}`, 200)+"c", strings.Repeat("a", 1<<20)); err == nil {
		t.Errorf("got %s", got.verdict)
	}
}
