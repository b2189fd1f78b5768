package cli

import (
	"context"
	"io"
	"net/http"

	"github.com/corbel-iam/corbel/internal/serve"
)

type statusCommand struct{ running }

func (c *statusCommand) Run(ctx context.Context, out io.Writer) error {
	status, err := c.get[serve.Status](ctx, serve.NodePath)
	if err != nil {
		return err
	}
	return printJSON(out, status)
}

type indexCommand struct {
	running
	State string `arg:"" enum:"on,off" help:"on or off."`
}

func (c *indexCommand) Run(ctx context.Context, out io.Writer) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	if _, err := client.Call[serve.IndexSetting](ctx, http.MethodPut, serve.IndexPath, serve.IndexSetting{Enabled: new(c.State == "on")}); err != nil {
		return err
	}
	return say(out, "The index is %s.", c.State)
}
