package cli

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/members"
)

type clusterCommand struct {
	running
	JSON bool `help:"Print the report as JSON."`
}

func (c *clusterCommand) change(ctx context.Context, out io.Writer, action members.Action, node string) error {
	report, err := c.post[members.Report](ctx, api.ClusterPath, members.Request{Action: action, Node: node})
	if err != nil {
		return err
	}
	return c.print(out, report)
}

func (c *clusterCommand) print(out io.Writer, report members.Report) error {
	if c.JSON {
		return printJSON(out, report)
	}
	var rows [][]string
	for _, node := range report.Nodes {
		connected, behind := "no", ""
		if node.Connected {
			connected = "yes"
		}
		if node.Behind != nil {
			behind = strconv.FormatUint(*node.Behind, 10)
		}
		rows = append(rows, []string{node.Name, node.Role, node.Address, connected, behind})
	}
	notes := []string{fmt.Sprintf("History %s, committed to index %d.", report.History, report.Committed)}
	if !report.FromLeader {
		notes = append(notes, "This is one node's view, not the leader's.")
	}
	for _, id := range report.Barred {
		notes = append(notes, "Barred: "+id)
	}
	if err := printTable(out, []string{"NAME", "ROLE", "ADDRESS", "CONNECTED", "BEHIND"}, rows); err != nil {
		return err
	}
	return say(out, "\n%s", strings.Join(notes, "\n"))
}

type clusterStatusCommand struct{ clusterCommand }

func (c *clusterStatusCommand) Run(ctx context.Context, out io.Writer) error {
	report, err := c.get[members.Report](ctx, api.ClusterPath)
	if err != nil {
		return err
	}
	return c.print(out, report)
}

type nodeCommand struct {
	clusterCommand
	Node string `arg:"" help:"The node's name or SPIFFE ID."`
}

type removeCommand struct{ nodeCommand }

func (c *removeCommand) Run(ctx context.Context, out io.Writer) error {
	return c.change(ctx, out, members.Remove, c.Node)
}

type readmitCommand struct{ nodeCommand }

func (c *readmitCommand) Run(ctx context.Context, out io.Writer) error {
	return c.change(ctx, out, members.Readmit, c.Node)
}

type transferCommand struct {
	clusterCommand
	Node string `arg:"" optional:"" help:"The new leader's name; by default the voter that is furthest along."`
}

func (c *transferCommand) Run(ctx context.Context, out io.Writer) error {
	return c.change(ctx, out, members.TransferLeader, c.Node)
}
