package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/route"
)

// concealing takes a secret's value from standard input, where no other user and no history sees it.
type concealing struct {
	KeepValue bool `help:"Change only who may receive it. Otherwise the value is read from standard input." env:"-"`
}

func (c *concealing) perform(ctx context.Context, i invocation) (err error) {
	var value []byte
	switch in := int(os.Stdin.Fd()); {
	case c.KeepValue:
		return new(plainly).perform(ctx, i)
	case term.IsTerminal(in):
		fmt.Fprint(os.Stderr, "Value: ")
		value, err = term.ReadPassword(in)
		fmt.Fprintln(os.Stderr)
	default:
		value, err = readInput("-", 1<<20)
	}
	change, _ := i.request.(*eval.SecretChange)
	if change.Value = strings.TrimRight(string(value), "\r\n"); err != nil || change.Value == "" || !utf8.Valid(value) {
		return cmp.Or(err, errors.New("standard input must hold the value, as UTF-8 text"))
	}
	return new(plainly).perform(ctx, i)
}

type rotateKeyCommand struct{ running }

func (c *rotateKeyCommand) Run(ctx context.Context, out io.Writer) error {
	done, err := c.post[secrets.Rotation](ctx, api.RotateKeyPath, route.None{})
	if err != nil {
		return err
	}
	if done.Resumed {
		fmt.Fprintln(out, "Finished a rotation that had been cut short.")
	}
	return say(out, "Sealed %d secrets under the tier key %s.\n%s", done.Resealed, done.KeyID, keepTheKey(c.Data))
}

func keepTheKey(dir datadir.Dir) string {
	return "A restore needs " + dir.TierKey() + ": keep a copy, apart from your backups."
}
