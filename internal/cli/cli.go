// Package cli is the corbel command.
package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/demo"
	"github.com/corbel-iam/corbel/internal/flags"
	"github.com/corbel-iam/corbel/internal/serve"
	"github.com/corbel-iam/corbel/internal/voter"
)

type commands struct {
	flags.Common

	Demo   demoCommand   `cmd:"" help:"Run an example cloud in a temporary folder."`
	Serve  serveCommand  `cmd:"" help:"Run the control plane."`
	Apply  applyCommand  `cmd:"" help:"Write records from files, all of them or none."`
	Export exportCommand `cmd:"" help:"Print the state as JSON Lines."`
	Check  checkCommand  `cmd:"" help:"Say whether a user may do something somewhere, and why."`
	Status statusCommand `cmd:"" help:"Show a node's version, lag and index."`
	Index  indexCommand  `cmd:"" help:"Switch a running node's in-memory index on or off."`
	SVID   struct {
		Issue issueCommand `cmd:"" help:"Issue an SVID from the built-in CA."`
	} `cmd:"" name:"svid" help:"Manage SVIDs."`
}

// Main runs the command that the process was given, and exits if it fails.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	options := flags.Options("corbel", "Corbel answers: may this credential do this here?")
	command := kong.Parse(new(commands), append(options,
		kong.BindTo(ctx, (*context.Context)(nil)), kong.BindTo(os.Stdout, (*io.Writer)(nil)))...)
	command.FatalIfErrorf(command.Run())
}

// running is the flag of every command that talks to a server.
type running struct {
	Data datadir.Dir `help:"Data folder of the running server." required:"" placeholder:"DIR"`
}

func (r running) connect() (*admin.Client, error) { return admin.Open(r.Data) }

// printable keeps stored text from sending control sequences to a terminal.
func printable(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}

type serveCommand struct {
	voter.Options `embed:""`
}

func (c *serveCommand) Run(ctx context.Context) error {
	log := c.Logger(os.Stderr)
	err := voter.Run(ctx, c.Options, log, func(*serve.Server) {})
	if err == nil {
		log.Info("stopped")
	}
	return err
}

type demoCommand struct {
	demo.Options `embed:""`
}

func (c *demoCommand) Run(ctx context.Context, out io.Writer) error {
	return demo.Run(ctx, c.Options, out)
}
