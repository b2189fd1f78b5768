package cli

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

// operationCommand runs one operation of the tenant API.
type operationCommand struct {
	Reach reach `embed:""`
	JSON  bool  `help:"Print the reply as JSON."`
	// Fields is the request, unless that comes from a file.
	Fields any `embed:""`
	// Manner is how this command differs from the plainest, with the flags for that.
	Manner manner `embed:""`

	op      *tenantapi.Operation
	request any
}

// manner carries a command out.
type manner interface {
	perform(context.Context, invocation) error
}

// invocation is one run of an operationCommand.
type invocation struct {
	caller
	*operationCommand
	out  io.Writer
	exit func(int)
}

func newOperationCommand(o *tenantapi.Operation) *operationCommand {
	request := o.NewRequest()
	c := &operationCommand{Reach: new(remote), Fields: request, Manner: new(plainly), op: o, request: request}
	if o.ForOperator() {
		c.Reach = new(running)
	}
	if _, whole := request.(spec.Spec); whole && o != tenantapi.ImportDataset.Operation {
		c.Fields, c.Manner = new(struct{}), new(fromFile)
	} else if o.Lists() {
		c.Manner = new(paging)
	} else if special, ok := map[*tenantapi.Operation]manner{
		tenantapi.DeleteWorkspace.Operation:   new(confirmed),
		tenantapi.ImportDataset.Operation:     new(uploading),
		tenantapi.PutSecret.Operation:         new(concealing),
		tenantapi.SubmitRun.Operation:         new(awaitingRun),
		tenantapi.RunScorecard.Operation:      new(awaitingScorecard),
		tenantapi.CompareScorecards.Operation: new(comparing),
	}[o]; ok {
		c.Manner = special
	}
	return c
}

func (c *operationCommand) Run(ctx context.Context, out io.Writer, program *kong.Context) error {
	call, err := newCaller(c.Reach)
	if err := cmp.Or(checkZeros(program.Flags()), err); err != nil {
		return err
	}
	return c.Manner.perform(ctx, invocation{call, c, out, program.Exit})
}

// checkZeros refuses a zero that the server would, since the request would leave
// it out: --max-uses 0 would make an invite with no limit.
func checkZeros(flags []*kong.Flag) error {
	for _, flag := range flags {
		if positive := flag.Tag.Get("minimum") == "1" || flag.Tag.Get("exclusiveMinimum") == "0"; positive && flag.Set && flag.Target.IsZero() {
			return fmt.Errorf("--%s must be more than 0", flag.Name)
		}
	}
	return nil
}

// print prints a reply, unless getting it failed.
func (i invocation) print(reply jsontext.Value, err error) error {
	switch {
	case err != nil || len(reply) == 0:
		return err
	case i.op.Downloads():
		_, err = i.out.Write(reply)
		return err
	case i.JSON:
		return printJSON(i.out, reply)
	case i.op.Lists():
		return printList(i.out, i.op.Columns, reply)
	}
	return printObject(i.out, reply)
}

// plainly sends the request, and prints the reply.
type plainly struct{}

func (*plainly) perform(ctx context.Context, i invocation) error {
	reply, _, err := i.send(ctx, i.op, i.request, nil)
	return i.print(reply, err)
}

// paging follows a list's pages.
type paging struct {
	Limit  int    `help:"Most items to show; 0 is all." default:"1000" env:"-"`
	Cursor string `help:"Go on from a cursor." env:"-"`
}

func (p *paging) perform(ctx context.Context, i invocation) error {
	return i.print(i.list(ctx, i.op, i.request, *p))
}

type confirmed struct {
	Yes bool `help:"Confirm that the workspace in --workspace is to go." env:"-"`
}

func (c *confirmed) perform(ctx context.Context, i invocation) error {
	if !c.Yes || i.workspace == "" {
		return errors.New("this cannot be undone: give --workspace ID and --yes")
	}
	return new(plainly).perform(ctx, i)
}
