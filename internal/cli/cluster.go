package cli

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/members"
)

type clusterCommand struct {
	running
	JSON bool `help:"Print the report as JSON."`
}

func (c *clusterCommand) change(ctx context.Context, out io.Writer, action members.Action, node string) error {
	report, err := post[members.Report](ctx, c.running, api.ClusterPath, members.Request{Action: action, Node: node})
	if err != nil {
		return err
	}
	return c.print(out, report)
}

func (c *clusterCommand) print(out io.Writer, report members.Report) error {
	if c.JSON {
		return printJSON(out, report)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tROLE\tADDRESS\tCONNECTED\tBEHIND")
	for _, node := range report.Nodes {
		address, connected, behind := "-", "no", "-"
		if node.Address != "" {
			address = printable(node.Address)
		}
		if node.Connected {
			connected = "yes"
		}
		if node.Behind != nil {
			behind = strconv.FormatUint(*node.Behind, 10)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", node.Name, node.Role, address, connected, behind)
	}
	fmt.Fprintf(table, "\nHistory %s, committed to index %d.\n", report.History, report.Committed)
	if !report.FromLeader {
		fmt.Fprintln(table, "This is one node's view, not the leader's.")
	}
	for _, id := range report.Barred {
		fmt.Fprintln(table, "Barred:", id)
	}
	return table.Flush()
}

type clusterStatusCommand struct{ clusterCommand }

func (c *clusterStatusCommand) Run(ctx context.Context, out io.Writer) error {
	report, err := get[members.Report](ctx, c.running, api.ClusterPath)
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
