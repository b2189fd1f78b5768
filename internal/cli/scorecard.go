package cli

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/schollz/progressbar/v3"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// exitShort is the exit status when the work was done and fell short; errors give others.
const exitShort = exitDenied

// await sends the request, and prints what it made once that has finished.
func (i invocation) await[Out any](ctx context.Context, get tenantapi.Op[tenant.Ref, Out], seen func(Out) eval.Status) (done Out, _ error) {
	reply, _, err := i.send(ctx, i.op, i.request, nil)
	var queued tenant.Ref
	if err := cmp.Or(err, json.Unmarshal(reply, &queued)); err != nil {
		return done, err
	}
	if done, err = i.client.Await(ctx, get, queued.ID, seen); err != nil {
		group, _, _ := strings.Cut(i.op.Command, " ")
		return done, fmt.Errorf("%w\nThe work is not cancelled: see corbel %s show %s", err, group, queued.ID)
	}
	return done, i.print(json.Marshal(done))
}

type awaitingRun struct {
	Wait bool `help:"Wait until it has finished. The exit status is 3 if its case did not pass." env:"-"`
}

func (a *awaitingRun) perform(ctx context.Context, i invocation) error {
	if !a.Wait {
		return new(plainly).perform(ctx, i)
	}
	run, err := i.await(ctx, tenantapi.GetRun, func(run eval.Run) eval.Status { return run.Status })
	if err == nil && run.Verdict != attempt.Passed && run.Verdict != attempt.Unscored {
		i.exit(exitShort)
	}
	return err
}

// passRate is a share of cases.
type passRate float64

func (p *passRate) UnmarshalText(text []byte) error {
	number, percent := strings.CutSuffix(string(text), "%")
	rate, err := strconv.ParseFloat(number, 64)
	if percent {
		rate /= 100
	}
	if *p = passRate(rate); err == nil && rate >= 0 && rate <= 1 {
		return nil
	}
	return fmt.Errorf("%q is not a rate from 0 to 1, or from 0%% to 100%%", text)
}

type awaitingScorecard struct {
	Wait        bool      `help:"Wait until it has finished, and show its progress." env:"-"`
	MinPassRate *passRate `help:"Wait, and exit with 3 unless this share passed, such as 0.9 or 90%. Errored cases count against it." placeholder:"RATE" env:"-"`
}

func (a *awaitingScorecard) perform(ctx context.Context, i invocation) error {
	if !a.Wait && a.MinPassRate == nil {
		return new(plainly).perform(ctx, i)
	}
	var bar *progressbar.ProgressBar
	card, err := i.await(ctx, tenantapi.GetScorecard, func(card eval.Scorecard) eval.Status {
		if bar == nil && card.Status.Finished() {
			return card.Status
		} else if bar == nil {
			bar = newBar(int64(card.Summary.Total), os.Stderr, progressbar.OptionShowCount())
		}
		// A bar that cannot be drawn stops nothing.
		bar.Describe(fmt.Sprintf("%s, %d passed", card.Status, card.Summary.Passed))
		if _ = bar.Set(card.Done); card.Status.Finished() {
			_ = bar.Finish()
		}
		return card.Status
	})
	switch {
	case err != nil || card.Status != eval.Succeeded:
		return cmp.Or(err, fmt.Errorf("the scorecard did not run to its end: it is %s", card.Status))
	case a.MinPassRate == nil:
	case card.PassRate == nil:
		return errors.New("no case was scored, so there is no pass rate: give the cases what is expected, or name a judge")
	// A percentage's division by 100 can be off in the last place.
	case *card.PassRate < float64(*a.MinPassRate)-1e-12:
		fmt.Fprintf(os.Stderr, "The pass rate of %.4g%% is below %.4g%%. See: corbel scorecards cases %s\n", 100**card.PassRate, 100**a.MinPassRate, card.ID)
		i.exit(exitShort)
	}
	return nil
}

// comparing shows the cases that differ.
type comparing struct{}

func (*comparing) perform(ctx context.Context, i invocation) error {
	reply, _, err := i.send(ctx, i.op, i.request, nil)
	var c eval.Comparison
	if err := cmp.Or(err, json.Unmarshal(reply, &c)); err != nil || i.JSON {
		return i.print(reply, err)
	}
	var counts []string
	for _, change := range eval.Changes {
		counts = append(counts, fmt.Sprintf("%d %s", c.Counts[change], change))
	}
	fmt.Fprintln(i.out, strings.Join(counts, ", "))
	var rows [][]string
	for _, d := range c.Cases {
		if base, head := cmp.Or(d.Base, new(eval.CaseResult)), cmp.Or(d.Head, new(eval.CaseResult)); d.Change != eval.Unchanged {
			rows = append(rows, []string{d.CaseID, string(d.Change), string(base.Verdict), string(head.Verdict), brief(cmp.Or(head.Error, head.Output))})
		}
	}
	if rows == nil {
		return nil
	}
	if c.NextCursor != "" && len(rows) == len(c.Cases) {
		defer fmt.Fprintf(os.Stderr, "More follow: give --cursor %s\n", c.NextCursor)
	}
	fmt.Fprintln(i.out)
	return printTable(i.out, []string{"CASE", "CHANGE", "WAS", "IS", "OUTPUT"}, rows)
}
