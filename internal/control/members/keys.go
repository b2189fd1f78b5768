package members

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/svid"
)

const keysPath = "tier-keys"

// ShareKeys trades tier keys with every other voter, and reports whether most
// voters have this node's now.
func (c *Cluster) ShareKeys(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	status := c.Authz.Node.Status()
	var calls sync.WaitGroup
	var votes, have atomic.Int32
	for _, m := range status.Membership.Members {
		if !m.Voter {
			continue
		}
		votes.Add(1)
		calls.Go(func() {
			if m.ID == status.ID || c.trade(ctx, m) == nil {
				have.Add(1)
			}
		})
	}
	calls.Wait()
	return 2*have.Load() > votes.Load()
}

func (c *Cluster) trade(ctx context.Context, with cluster.Member) error {
	// The keys go to that very voter, not to whichever node has its address now.
	client := svid.NewClient(c.Authz.Client.Identity).Only(with.SpiffeID)
	defer client.Close()
	theirs, err := client.Call[secrets.Keys](ctx, with.Address, c.Secrets.Path(keysPath), c.keyring.Keys())
	if err != nil {
		return err
	}
	return c.keyring.Add(theirs)
}

func (c *Cluster) serveKeys(call *route.Call, theirs secrets.Keys) (secrets.Keys, error) {
	if err := c.CheckMember(call.By); err != nil {
		return nil, err
	}
	err := c.keyring.Add(theirs)
	return c.keyring.Keys(), err
}
