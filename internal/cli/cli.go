// Package cli is the corbel command.
package cli

import (
	"context"
	"io"
	"os"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/internal/demo"
	"github.com/corbel-iam/corbel/internal/flags"
	"github.com/corbel-iam/corbel/internal/serve"
	"github.com/corbel-iam/corbel/internal/voter"
)

type commands struct {
	flags.Common

	Demo   demoCommand   `cmd:"" help:"Run an example cloud in a temporary folder."`
	Serve  serveCommand  `cmd:"" help:"Run a voter, which takes writes and answers checks."`
	Apply  applyCommand  `cmd:"" help:"Write records from files, all of them or none."`
	Export exportCommand `cmd:"" help:"Print the state as JSON Lines."`
	Check  checkCommand  `cmd:"" help:"Say whether a user may do something somewhere, and why."`
	Status statusCommand `cmd:"" help:"Show a node's version, lag and index."`
	Index  indexCommand  `cmd:"" help:"Switch a running node's in-memory index on or off."`
	SVID   struct {
		Issue issueCommand `cmd:"" help:"Issue an SVID from the built-in CA."`
		Renew renewCommand `cmd:"" help:"Renew a service's SVID, with that SVID."`
	} `cmd:"" name:"svid" help:"Issue and renew SVIDs, the certificates of services and nodes."`
	Token       tokenCommand     `cmd:"" help:"Print a token of a user."`
	LoginLink   loginLinkCommand `cmd:"" help:"Print a link that signs in to the web console once."`
	SigningKeys struct {
		List     listSigningKeysCommand    `cmd:"" help:"List the keys that sign tokens."`
		Rotate   rotateSigningKeyCommand   `cmd:"" help:"Have the standby key sign; tokens in use stay valid."`
		Withdraw withdrawSigningKeyCommand `cmd:"" help:"Stop trusting a key at once, and end its tokens."`
	} `cmd:"" help:"Manage the keys that sign tokens."`
	CA struct {
		Rotate rotateCACommand `cmd:"" help:"Sign with a new root, and keep trusting the old one."`
		Retire retireCACommand `cmd:"" help:"Stop trusting the old root."`
	} `cmd:"" name:"ca" help:"Manage the built-in CA."`
	Cluster struct {
		Status         clusterStatusCommand `cmd:"" help:"List the nodes."`
		Remove         removeCommand        `cmd:"" help:"Remove a node, and bar its identity from joining."`
		Readmit        readmitCommand       `cmd:"" help:"Let a removed identity join again."`
		TransferLeader transferCommand      `cmd:"" help:"Make another voter the leader."`
		Recover        recoverCommand       `cmd:"" help:"After lost quorum, begin a new history from a stopped voter."`
	} `cmd:"" help:"Manage the cluster."`
	Operations operationsCommands `cmd:"" help:"Register a service's operations."`

	Inquiry inquiryCommands `embed:""`
	Cloud   cloudCommands   `embed:""`

	Backup  backupCommand  `cmd:"" help:"Write a consistent backup of a running cluster."`
	Restore restoreCommand `cmd:"" help:"Fill an empty data folder from a backup."`
}

// Parser returns corbel's command line.
func Parser() *kong.Kong {
	return flags.NewParser("corbel", "Corbel answers: may this credential do this here?", new(commands), tenantCommands()...)
}

// Main runs the command that the process was given, and exits if it fails.
func Main() { flags.Main(Parser()) }

type serveCommand struct {
	voter.Options `embed:""`
}

func (c *serveCommand) Run(ctx context.Context, config flags.ConfigFile) error {
	c.Evaluation.Runtimes.Private = []string{string(config)}
	return voter.Run(ctx, c.Options, c.Logger(os.Stderr), func(*serve.Server) {})
}

type demoCommand struct {
	demo.Options `embed:""`
}

func (c *demoCommand) Run(ctx context.Context, out io.Writer) error {
	return demo.Run(ctx, c.Options, out)
}
