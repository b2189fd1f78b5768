package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/google/renameio/v2"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/backup"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/datadir"
)

type backupCommand struct {
	running
	File string `arg:"" help:"File to write; - is standard output."`
}

func (c *backupCommand) Run(ctx context.Context, out io.Writer) error {
	if c.File == "-" {
		return c.download(ctx, api.BackupPath, out)
	}
	// An earlier backup under this name stays until the new one is whole.
	file, err := renameio.NewPendingFile(c.File, renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // there is nothing to clean up after success
	if err = c.download(ctx, api.BackupPath, file); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return err
	}
	return say(out, "Wrote %s.\n%s", c.File, keepTheKey(c.Data))
}

// stopped is the flag of a command that works on a folder with no server running.
type stopped struct {
	Data datadir.Dir `help:"Data folder, on which no server is running." required:"" placeholder:"DIR"`
}

type restoreCommand struct {
	stopped
	TierKey string `help:"Your copy of a voter's tier.key." type:"existingfile" placeholder:"FILE" xor:"kind"`
	Replica bool   `help:"Seed a replica of the backup's own cluster instead; it needs no key." xor:"kind"`
	File    string `arg:"" help:"The backup; - is standard input."`
}

func (c *restoreCommand) Run(ctx context.Context, out io.Writer) (err error) {
	var keys *secrets.Keyring
	next := "corbel-dataplane"
	switch {
	case c.TierKey != "":
		if keys, err = secrets.OpenKeyring(c.TierKey); err != nil {
			return err
		}
		next = "corbel serve"
	case !c.Replica:
		return errors.New("give --tier-key FILE to restore a cluster, or --replica to seed a replica")
	}
	files, _, err := openFiles([]string{c.File})
	if err != nil {
		return err
	}
	takenAt, err := backup.Restore(ctx, c.Data, files[0].Text, keys, offlineLog())
	if err != nil {
		return err
	}
	return say(out, "Restored the state of %s. Start %s on %s.", takenAt.Format(time.RFC3339), next, c.Data)
}

func offlineLog() *slog.Logger { return slog.New(slog.NewTextHandler(os.Stderr, nil)) }

type recoverCommand struct {
	stopped
	Yes bool `help:"Confirm that the other voters are gone for good." env:"-"`
}

func (c *recoverCommand) Run(out io.Writer) error {
	if !c.Yes {
		return errors.New("this drops every other voter, and any write that only they had; if they are gone for good, give --yes")
	}
	if err := backup.Recover(c.Data, offlineLog()); err != nil {
		return err
	}
	return say(out, "Start corbel serve on %s: it will be the one voter of a new history.\nEmpty the other voters' folders before they join again.", c.Data)
}
