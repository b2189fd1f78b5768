package cli

import (
	"context"
	"io"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/control/signing"
	"github.com/corbel-iam/corbel/internal/route"
)

type signingKeysCommand struct {
	running
	JSON bool `help:"Print the keys as JSON."`
}

func (c *signingKeysCommand) print(out io.Writer, keys []signing.Key, err error) error {
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(out, keys)
	}
	rows := make([][]string, len(keys))
	for i, key := range keys {
		rows[i] = []string{key.KID, key.State, when(key.PublishedAt), when(key.SignsFrom), when(key.RetiresAt)}
	}
	return printTable(out, []string{"KID", "STATE", "PUBLISHED", "SIGNS FROM", "RETIRES"}, rows)
}

type listSigningKeysCommand struct{ signingKeysCommand }

func (c *listSigningKeysCommand) Run(ctx context.Context, out io.Writer) error {
	keys, err := c.get[[]signing.Key](ctx, api.SigningKeysPath)
	return c.print(out, keys, err)
}

type rotateSigningKeyCommand struct{ signingKeysCommand }

func (c *rotateSigningKeyCommand) Run(ctx context.Context, out io.Writer) error {
	keys, err := c.post[[]signing.Key](ctx, api.SigningKeysPath+"/rotate", route.None{})
	return c.print(out, keys, err)
}

type withdrawSigningKeyCommand struct {
	signingKeysCommand
	All bool   `help:"Withdraw every key, as after the loss of a voter's disk." env:"-"`
	KID string `arg:"" optional:"" name:"kid" help:"The key's kid."`
}

func (c *withdrawSigningKeyCommand) Run(ctx context.Context, out io.Writer) error {
	keys, err := c.post[[]signing.Key](ctx, api.SigningKeysPath+"/withdraw", operator.Withdrawal{KID: c.KID, All: c.All})
	return c.print(out, keys, err)
}
