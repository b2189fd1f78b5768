package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/ca"
	"github.com/corbel-iam/corbel/internal/control/operator"
)

type statusCommand struct{ running }

func (c *statusCommand) Run(ctx context.Context, out io.Writer) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	status, err := admin.Get[operator.Status](ctx, client, api.NodePath)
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
	if _, err := admin.Call[operator.IndexSetting](ctx, client, http.MethodPut, api.IndexPath, operator.IndexSetting{Enabled: new(c.State == "on")}); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "The index is %s.\n", c.State)
	return err
}

type issueCommand struct {
	running
	Out      string        `help:"Folder for svid.pem, svid_key.pem and svid_bundle.pem." required:"" placeholder:"SVIDDIR"`
	TTL      time.Duration `help:"Lifetime." default:"2160h"`
	Host     []string      `help:"Names and addresses to add, for a server whose clients check them." placeholder:"HOST"`
	SpiffeID string        `arg:"" name:"spiffe-id" help:"Such as spiffe://corbel.local/service/nova."`
}

func (c *issueCommand) Run(ctx context.Context, out io.Writer) error {
	if c.TTL < time.Second || c.TTL > ca.MaxTTL {
		return errors.New("--ttl must be from 1s to " + ca.MaxTTL.String())
	}
	client, err := c.connect()
	if err != nil {
		return err
	}
	expiry, err := client.IssueSVID(ctx, operator.SVIDRequest{SpiffeID: c.SpiffeID, TTLSeconds: uint32(c.TTL / time.Second), Hosts: c.Host}, c.Out)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Wrote the SVID of %s to %s. It expires at %s.\n", c.SpiffeID, c.Out, expiry.Format(time.RFC3339))
	return err
}
