package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/explain"
)

type explainCommand struct {
	asking
	What []string `arg:"" help:"Operations."`
}

func (c *explainCommand) Run(ctx context.Context, stdout io.Writer, program *kong.Context) error {
	answer, heading, err := c.inspect[admin.Explained](ctx, c.What)
	if err != nil {
		return err
	}
	if c.JSON {
		return exitIfDenied(program, answer.Answer, printJSON(stdout, answer))
	}
	out := bufio.NewWriter(stdout)
	if err := heading.print(out, answer.Answer, nil); err != nil {
		return err
	}
	for _, operation := range c.What {
		fmt.Fprintf(out, "\n%s  %s\n", answer.Results[operation].Verdict(), printable(operation))
		printExplanation(out, answer.Explanations[operation])
	}
	return exitIfDenied(program, answer.Answer, out.Flush())
}

func printExplanation(out *bufio.Writer, ex explain.Explanation) {
	if ex.Operation != "" {
		fmt.Fprintf(out, "  an alias of %s\n", printable(ex.Operation))
	}
	if ex.Cause != "" {
		fmt.Fprintf(out, "  rule %d fails (%s): %s\n", ex.Rule, ex.Cause, printable(ex.Summary))
	}
	for _, path := range ex.Grants {
		lead := "grant"
		for _, step := range path.Steps() {
			fmt.Fprintf(out, "  %-5s  %-7s  %s\n", lead, step.Label, printable(step.Text))
			lead = ""
		}
	}
	if ex.MoreGrants > 0 {
		fmt.Fprintf(out, "  ... and %d more\n", ex.MoreGrants)
	}
}
