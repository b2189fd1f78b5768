package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/oslo"
	"github.com/corbel-iam/corbel/internal/problem"
)

type operationsCommands struct {
	Import importOperationsCommand `cmd:"" help:"Register operations from oslo.policy rules, and show who gains them."`
}

type importOperationsCommand struct {
	Data    datadir.Dir `help:"Data folder of the running server; not needed with --print." placeholder:"DIR"`
	Service string      `help:"First segment of the operations, such as compute." required:"" placeholder:"NAME"`
	DryRun  bool        `help:"Show what would change, and change nothing."`
	Print   string      `help:"Use no server, and print records, or the service's policy or shadow-policy file." enum:",records,policy,shadow-policy" default:"" placeholder:"WHAT"`
	Aliases bool        `help:"Register each rule's name as an alias." default:"true" negatable:""`
	File    string      `arg:"" help:"What oslopolicy-sample-generator prints, or a policy file; - is standard input."`
}

func (c *importOperationsCommand) Run(ctx context.Context, out io.Writer) error {
	if c.Print == "" && c.Data == "" {
		return errors.New("give --data DIR to register the operations, or --print records to see them")
	}
	files, _, err := openFiles([]string{c.File})
	if err != nil {
		return err
	}
	policy, err := oslo.Read(c.Service, files[0].Text)
	if err != nil {
		return err
	}
	for _, rule := range policy.Rules {
		if rule.Fault != nil {
			fmt.Fprintf(os.Stderr, "warning: %v, so %s is privileged\n", rule.Fault, rule.Operation)
		}
	}
	switch c.Print {
	case "records":
		return c.printRecords(out, policy, nil)
	case "policy":
		return policy.WriteEnforcing(out)
	case "shadow-policy":
		return policy.WriteShadow(out)
	}
	return c.register(ctx, policy, out)
}

func (c *importOperationsCommand) printRecords(out io.Writer, policy *oslo.Policy, replaced []*iam.Operation) error {
	operations, err := policy.Operations(replaced, c.Aliases)
	for i := 0; i < len(operations) && err == nil; i++ {
		err = printJSON(out, iam.Change{Record: operations[i]})
	}
	return err
}

func (c *importOperationsCommand) register(ctx context.Context, policy *oslo.Policy, out io.Writer) error {
	client, err := admin.Open(c.Data)
	if err != nil {
		return err
	}
	var replaced []*iam.Operation
	send := func(dryRun bool) (operator.Result, error) {
		var records bytes.Buffer
		if err := c.printRecords(&records, policy, replaced); err != nil {
			return operator.Result{}, err
		}
		result, err := client.Apply(ctx, dryRun, admin.File{Name: "the imported records", Text: &records})
		if refusal, ok := errors.AsType[*problem.Problem](err); ok && refusal.Code == problem.BadRequest {
			err = fmt.Errorf("%w\nA name stands for one operation. If another service has a rule of the same name, "+
				"import with --no-aliases; if the operation is out of date, delete it first", err)
		}
		return result, err
	}
	// The first trial finds the records that would be replaced, and the second
	// is of the write that keeps what they hold.
	trial, err := send(true)
	if err != nil {
		return err
	}
	for _, change := range trial.Changes {
		if old, ok := change.Before.Record.(*iam.Operation); ok {
			replaced = append(replaced, old)
		}
	}
	if trial, err = send(true); err != nil {
		return err
	} else if c.DryRun {
		return printChanges(out, trial)
	}
	result, err := send(false)
	if err != nil {
		return err
	}
	printAccess(os.Stderr, trial.Access)
	return printWritten(out, result)
}
