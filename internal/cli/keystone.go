package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/importer"
	"github.com/corbel-iam/corbel/internal/serve"
	"github.com/corbel-iam/corbel/internal/source/keystone"
)

// cloudCommands concern an existing cloud.
type cloudCommands struct {
	Import struct {
		Keystone importKeystoneCommand `cmd:"" help:"Copy a Keystone database into the state, keeping its ids."`
	} `cmd:"" help:"Copy another system's records."`
	Doctor doctorCommand `cmd:"" help:"Check a node's stores, and say what to change."`
}

type importKeystoneCommand struct {
	running
	importer.Options `embed:""`
}

func (c *importKeystoneCommand) Run(ctx context.Context, out io.Writer) error {
	return (&importer.Importer{
		Options: c.Options, Connect: c.connect, Say: func(text string) { fmt.Fprintln(os.Stderr, printable(text)) },
		Written: func(result operator.Result) error {
			if c.DryRun {
				return printChanges(out, result)
			}
			return printWritten(out, result)
		},
	}).Run(ctx)
}

type doctorCommand struct{ running }

func (c *doctorCommand) Run(ctx context.Context, out io.Writer) error {
	findings, err := c.get[[]keystone.Finding](ctx, serve.DoctorPath)
	var verdict error
	for _, f := range findings {
		err = errors.Join(err, say(out, "%-8s %s", f.Level, f.Check))
		for _, more := range []string{f.Cause, f.Remedy} {
			if more != "" {
				err = errors.Join(err, say(out, "%8s   %s", "", printable(more)))
			}
		}
		if f.Level == keystone.Failed {
			verdict = errors.New("some checks failed")
		}
	}
	return errors.Join(err, verdict)
}
