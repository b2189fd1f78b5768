package cli

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/iam"
)

type tokenCommand struct {
	running
	For            []string      `help:"Services that the token is for; by default all." placeholder:"SERVICE"`
	Target         []iam.Target  `help:"Restrict it to these targets and all below them." placeholder:"TARGET"`
	Operation      []iam.Pattern `help:"Restrict it to operations that match these." placeholder:"PATTERN"`
	TTL            time.Duration `help:"Lifetime, up to the default of 15m." placeholder:"DURATION"`
	ChainAssertion bool          `help:"Add a chain assertion, which a service can pass on in place of the token."`
	JSON           bool          `help:"Print the whole reply."`
	User           string        `arg:"" help:"A user's id or name."`
}

func (c *tokenCommand) Run(ctx context.Context, out io.Writer) error {
	if c.TTL != 0 && c.TTL < time.Second || c.TTL > iam.TokenLifetime {
		return errors.New("--ttl must be from 1s to " + iam.TokenLifetime.String())
	}
	client, err := c.connect()
	if err != nil {
		return err
	}
	request := token.MintRequest{Services: c.For, ChainAssertion: c.ChainAssertion, ExpiresIn: token.Lifetime(c.TTL / time.Second)}
	if request.Sub, _, err = client.ResolveUser(ctx, c.User); err != nil {
		return err
	}
	if request.Restrictions = (&iam.Restrictions{Operations: c.Operation}); c.Target != nil {
		request.Restrictions.Targets = iam.NewTargetSet(c.Target)
	}
	reply, err := client.Call[token.Reply](ctx, http.MethodPost, api.MintPath, request)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(out, reply)
	}
	return say(out, "%s", reply.AccessToken)
}
