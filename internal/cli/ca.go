package cli

import (
	"context"
	"io"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/route"
)

type rotateCACommand struct{ running }

func (c *rotateCACommand) Run(ctx context.Context, out io.Writer) error {
	if _, err := c.post[route.None](ctx, api.RotateCAPath, route.None{}); err != nil {
		return err
	}
	return say(out, "A new root signs, and the old one is still trusted. Nodes renew by themselves.\nRenew every other SVID, and then run: corbel ca retire")
}

type retireCACommand struct {
	running
	Now bool `help:"Do not wait for the old root's SVIDs to expire; any that are left stop working." env:"-"`
}

func (c *retireCACommand) Run(ctx context.Context, out io.Writer) error {
	if _, err := c.post[route.None](ctx, api.RetireCAPath, operator.Retirement{Now: c.Now}); err != nil {
		return err
	}
	return say(out, "Only the present root is trusted.")
}
