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
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/control/signing"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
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
	request := token.MintRequest{Options: token.Options{Services: c.For, ChainAssertion: c.ChainAssertion, ExpiresIn: token.Lifetime(c.TTL / time.Second)}}
	if request.Sub, _, err = client.ResolveUser(ctx, c.User); err != nil {
		return err
	}
	if request.Restrictions = (&iam.Restrictions{Operations: c.Operation}); c.Target != nil {
		request.Restrictions.Targets = iam.NewTargetSet(c.Target)
	}
	reply, err := admin.Call[token.Reply](ctx, client, http.MethodPost, api.MintPath, request)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(out, reply)
	}
	return say(out, "%s", reply.AccessToken)
}

// Validate adds the settings of tokens to those that the flag parser checks.
func (c *serveCommand) Validate() error {
	if err := signing.CheckAudience(c.TokenAudience); err != nil {
		return fmt.Errorf("--token-audience %w", err)
	}
	return c.Options.Validate()
}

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
	keys, err := get[[]signing.Key](ctx, c.running, api.SigningKeysPath)
	return c.print(out, keys, err)
}

type rotateSigningKeyCommand struct{ signingKeysCommand }

func (c *rotateSigningKeyCommand) Run(ctx context.Context, out io.Writer) error {
	keys, err := post[[]signing.Key](ctx, c.running, api.SigningKeysPath+"/rotate", route.None{})
	return c.print(out, keys, err)
}

type withdrawSigningKeyCommand struct {
	signingKeysCommand
	All bool   `help:"Withdraw every key, as after the loss of a voter's disk." env:"-"`
	KID string `arg:"" optional:"" name:"kid" help:"The key's kid."`
}

func (c *withdrawSigningKeyCommand) Run(ctx context.Context, out io.Writer) error {
	keys, err := post[[]signing.Key](ctx, c.running, api.SigningKeysPath+"/withdraw", operator.Withdrawal{KID: c.KID, All: c.All})
	return c.print(out, keys, err)
}
