package attempt

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

// graderTimeout bounds a command grader, and a regular expression.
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
	return grade(ctx, g, *c.Expected, strings.TrimSpace(p.Output))
}

// grade scores a trimmed output by a rule that needs no command.
func grade(ctx context.Context, g *spec.Grader, expected, output string) (mark, error) {
	switch g.Kind {
	case spec.Regex:
		return gradeByPattern(ctx, g, expected, output)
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
		return markOf(strings.Contains(output, strings.TrimSpace(expected)), ""), nil
	}
	return markOf(output == strings.TrimSpace(expected), ""), nil
}

// gradeByPattern can be stopped, since a match costs the pattern's size times the output's.
func gradeByPattern(ctx context.Context, g *spec.Grader, expected, output string) (mark, error) {
	pattern, err := regexp.Compile(g.Pattern(expected))
	if err != nil {
		return mark{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, graderTimeout)
	defer cancel()
	matched := pattern.MatchReader(stoppable{strings.NewReader(output), ctx.Err})
	if ctx.Err() != nil {
		return mark{}, fmt.Errorf("the regular expression took over %s", graderTimeout)
	}
	return markOf(matched, ""), nil
}

// stoppable is text that ends once stopped gives an error.
type stoppable struct {
	text    io.RuneReader
	stopped func() error
}

func (s stoppable) ReadRune() (rune, int, error) {
	if err := s.stopped(); err != nil {
		return 0, 0, err
	}
	return s.text.ReadRune()
}

// number is a JSON number in a form that is the same for equal values.
type number struct {
	negative bool
	// digits has no zero at either end.
	digits   string
	exponent int64
}

// numberOf never works the value out, which for 1e999999 would take a megabyte.
func numberOf(text string) number {
	unsigned, negative := strings.CutPrefix(strings.ToLower(text), "-")
	mantissa, power, _ := strings.Cut(unsigned, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	switch exponent, err := strconv.ParseInt(cmp.Or(power, "0"), 10, 32); {
	case digits == "":
		return number{}
	case err != nil:
		return number{digits: text}
	default:
		return number{negative, digits, exponent + int64(len(padded)-len(digits)-len(fraction))}
	}
}

// exactNumbers keeps apart the large numbers that a float64 would round to one.
var exactNumbers = json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, into *any) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	text, err := dec.ReadValue()
	*into = numberOf(string(text))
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
