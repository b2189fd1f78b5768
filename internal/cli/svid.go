package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/corbel-iam/corbel/internal/control/ca"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/svid"
)

type issueCommand struct {
	running
	Out      string        `help:"Folder for svid.pem, svid_key.pem and svid_bundle.pem." required:"" placeholder:"SVIDDIR"`
	TTL      time.Duration `help:"Lifetime; by default 90 days, and a year for a node." placeholder:"DURATION"`
	Host     []string      `help:"Names and addresses to add, for a server whose clients check them." placeholder:"HOST"`
	SpiffeID string        `arg:"" name:"spiffe-id" help:"Such as spiffe://corbel.local/service/nova."`
}

func (c *issueCommand) Run(ctx context.Context, out io.Writer) error {
	if c.TTL != 0 && c.TTL < time.Second || c.TTL > ca.MaxTTL {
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
	return say(out, "Wrote the SVID of %s to %s. It expires at %s.", c.SpiffeID, c.Out, expiry.Format(time.RFC3339))
}

type renewCommand struct {
	SVID   string   `name:"svid" help:"Folder of the SVID, which must not have expired." required:"" placeholder:"SVIDDIR"`
	Server []string `help:"Internal addresses of voters." default:"127.0.0.1:8471" placeholder:"ADDR"`
}

func (c *renewCommand) Run(ctx context.Context, out io.Writer) error {
	identity, err := svid.Load(c.SVID)
	if err != nil {
		return err
	}
	if expiry := identity.Current().Leaf().NotAfter; time.Now().After(expiry) {
		return fmt.Errorf("the SVID expired at %s: an operator must issue another", expiry.Format(time.RFC3339))
	}
	if err := svid.NewClient(identity).Renew(ctx, c.Server); err != nil {
		return err
	}
	return say(out, "Renewed the SVID of %s. It expires at %s.", identity.ID(), identity.Current().Leaf().NotAfter.Format(time.RFC3339))
}
