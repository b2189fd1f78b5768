package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"text/tabwriter"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/credential"
)

// exitDenied is the exit status when an operation is denied, or an expectation fails; errors give others.
const exitDenied = 3

// asking is the arguments that name a subject and a target.
type asking struct {
	running
	JSON  bool   `help:"Print the check API's reply."`
	Who   string `arg:"" help:"A user's id or name, or - to read a token from standard input."`
	Where string `arg:"" help:"system, domain:ID or project:ID; a name works in place of an id."`
}

type checkCommand struct {
	asking
	What []string `arg:"" optional:"" help:"Operations. With none, only the roles are shown."`
}

func (c *checkCommand) Run(ctx context.Context, out io.Writer, program *kong.Context) error {
	answer, heading, err := c.inspect[admin.Answer](ctx, c.What)
	if err != nil {
		return err
	}
	if c.JSON {
		return exitIfDenied(program, answer, printJSON(out, answer))
	}
	return exitIfDenied(program, answer, heading.print(out, answer, c.What))
}

// heading describes who was asked about, and where.
type heading struct{ who, where string }

func (a asking) inspect[Answer any](ctx context.Context, operations []string) (answer Answer, h heading, _ error) {
	client, err := a.connect()
	if err != nil {
		return answer, h, err
	}
	subject, who, err := resolveSubject(ctx, client, a.Who)
	if err != nil {
		return answer, h, err
	}
	target, where, err := client.ResolveTarget(ctx, a.Where)
	if err != nil {
		return answer, h, err
	}
	answer, err = client.Call[Answer](ctx, http.MethodPost, check.InspectPath, admin.NewQuestion(subject, target, operations...))
	return answer, heading{who, where}, err
}

// exitIfDenied returns any error of printing an answer, and otherwise exits if that holds a denial.
func exitIfDenied(program *kong.Context, answer admin.Answer, err error) error {
	for _, result := range answer.Results {
		if !result.Allowed && err == nil {
			program.Exit(exitDenied)
		}
	}
	return err
}

// print prints the heading and the roles, and a line for each of operations.
func (h heading) print(out io.Writer, answer admin.Answer, operations []string) error {
	roles := "none"
	if len(answer.Roles) > 0 {
		roles = strings.Join(answer.Roles, ", ")
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "who\t%s\nwhere\t%s\nroles\t%s\n", printable(h.who), printable(h.where), printable(roles))
	for _, operation := range operations {
		result := answer.Results[operation]
		fmt.Fprintf(table, "%s\t%s\t%s\n", result.Verdict(), printable(operation), printable(result.Why()))
	}
	return table.Flush()
}

func resolveSubject(ctx context.Context, client *admin.Client, who string) (admin.Subject, string, error) {
	if who != "-" {
		id, label, err := client.ResolveUser(ctx, who)
		return admin.Subject{Sub: id}, label, err
	}
	signal.Reset(os.Interrupt) // reading cannot be cancelled
	text, err := io.ReadAll(io.LimitReader(os.Stdin, 2*credential.MaxBytes))
	token := strings.TrimSpace(string(text))
	if err == nil && token == "" {
		err = errors.New("standard input holds no token")
	}
	return admin.Subject{Credential: token}, "the token's subject", err
}
