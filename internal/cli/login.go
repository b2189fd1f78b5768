package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/corbel-iam/corbel/internal/console"
)

type loginLinkCommand struct {
	running
	JSON bool   `help:"Print the link, its subject and its end as JSON."`
	Name string `arg:"" optional:"" help:"Who it signs in, such as an email. With none it is the operator, who also sees the cluster."`
}

func (c *loginLinkCommand) Run(ctx context.Context, out io.Writer) error {
	link, err := c.post[console.Link](ctx, console.LoginLinkPath, console.LinkRequest{Name: c.Name})
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(out, link)
	}
	fmt.Fprintf(os.Stderr, "It works once, until %s.\n", link.ExpiresAt.Local().Format(time.Kitchen))
	return say(out, "%s", link.URL)
}
