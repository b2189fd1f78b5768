package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

// graderTimeout bounds a command grader.
const graderTimeout = time.Minute

// mark is a score, with its verdict.
type mark struct {
	verdict Verdict
	score   *float64
	reason  string
}

func markOf(passed bool, reason string) mark {
	if passed {
		return mark{Passed, new(1.0), reason}
	}
	return mark{Failed, new(0.0), reason}
}

func (a *attempt) score(ctx context.Context, c spec.Case, p product) (mark, error) {
	if a.plan.Judge != nil {
		return a.judge(ctx, c, p)
	}
	g := cmp.Or(c.Grader, a.plan.Grader, &spec.Grader{Kind: spec.Exact})
	switch {
	case g.Kind == spec.CommandGrader:
		return a.gradeByCommand(ctx, g, c, p.Output)
	case c.Expected == nil:
		return mark{verdict: Unscored}, nil
	}
	return grade(g, *c.Expected, strings.TrimSpace(p.Output))
}

// grade scores a trimmed output by a rule that needs no command.
func grade(g *spec.Grader, expected, output string) (mark, error) {
	switch g.Kind {
	case spec.Regex:
		pattern, err := g.Pattern(expected)
		return markOf(err == nil && pattern.MatchString(output), ""), err
	case spec.JSONEqual:
		if !jsontext.Value(output).IsValid() {
			return markOf(false, "the output is not JSON"), nil
		}
		return markOf(reflect.DeepEqual(exactJSON(output), exactJSON(expected)), ""), nil
	}
	if g.IgnoreCase {
		expected, output = strings.ToLower(expected), strings.ToLower(output)
	}
	if g.Kind == spec.Contains {
		return markOf(strings.Contains(output, cmp.Or(strings.TrimSpace(expected), expected)), ""), nil
	}
	return markOf(output == strings.TrimSpace(expected), ""), nil
}

// number is a JSON number in a form that is the same for equal values.
type number string

// exactNumbers keeps apart the large numbers that a float64 would round to one.
var exactNumbers = json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, into *any) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	text, err := dec.ReadValue()
	*into = number(text)
	// A long one, or a long exponent, would take long to work out.
	if _, exponent, _ := strings.Cut(strings.ToLower(string(text)), "e"); len(text) < 400 && len(exponent) < 5 {
		if value, ok := new(big.Rat).SetString(string(text)); ok {
			*into = number(value.String())
		}
	}
	return err
}))

// exactJSON decodes JSON that is well formed.
func exactJSON(text string) (tree any) {
	_ = json.Unmarshal([]byte(text), &tree, exactNumbers)
	return tree
}

// gradeByCommand runs a job of its own, which has none of the harness's secrets.
func (a *attempt) gradeByCommand(ctx context.Context, g *spec.Grader, c spec.Case, output string) (mark, error) {
	result, err := a.run(ctx, job.Job{
		Image: cmp.Or(g.Image, a.plan.Harness.Image), Command: g.Command, Timeout: graderTimeout,
		Values: map[string]string{"output": output, "expected": *cmp.Or(c.Expected, new("")), "task": c.Task},
	})
	said := strings.TrimSpace(result.Output + "\n" + result.Log)
	if err == nil && result.ExitCode != 0 && result.ExitCode != 1 {
		err = fmt.Errorf("it exited with status %d: %s", result.ExitCode, said)
	}
	if err != nil {
		return mark{}, fmt.Errorf("the grader failed: %w", err)
	}
	return markOf(result.ExitCode == 0, said), nil
}
