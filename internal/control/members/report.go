package members

import (
	"cmp"
	"path"
	"slices"
)

// Report describes the cluster.
type Report struct {
	History string `json:"history"`
	// FromLeader is false if no leader answered. The report is then this node's
	// own view, and says nothing of how far the others are.
	FromLeader bool     `json:"from_leader"`
	Committed  uint64   `json:"commit_index"`
	Nodes      []Node   `json:"nodes"`
	Barred     []string `json:"barred"`
}

// Node is one line of a Report.
type Node struct {
	Name     string `json:"name"`
	SpiffeID string `json:"spiffe_id"`
	// Role is leader, voter, joining or replica.
	Role      string `json:"role"`
	Address   string `json:"address,omitzero"`
	Connected bool   `json:"connected"`
	// Behind is how many committed entries it has not acknowledged.
	Behind *uint64 `json:"behind,omitzero"`
}

func (c *Cluster) report() Report {
	status, matched := c.Authz.Node.Status(), c.Authz.Node.Matched()
	report := Report{History: status.History.ID, FromLeader: status.Leads(), Committed: status.Committed, Barred: status.Membership.Barred}
	for _, m := range status.Membership.Members {
		node := Node{Name: m.Name(), SpiffeID: m.SpiffeID, Role: "replica", Address: m.Address, Connected: c.Authz.alive(status, m.ID)}
		switch {
		case m.ID == status.Leader:
			node.Role = "leader"
		case m.Voter:
			node.Role = "voter"
		case m.Address != "":
			node.Role = "joining"
		}
		if index, known := matched[m.ID]; known {
			node.Behind = new(status.Committed - min(index, status.Committed))
		}
		report.Nodes = append(report.Nodes, node)
	}
	slices.SortFunc(report.Nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(path.Dir(b.SpiffeID), path.Dir(a.SpiffeID)), cmp.Compare(a.Name, b.Name))
	})
	return report
}
