package members

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/svid"
)

const (
	managePath = "manage"
	callLimit  = 5 * time.Second
)

// Action is what an operator does to the cluster.
type Action string

// The actions. With none, a Request only reports.
const (
	Remove         Action = "remove"
	Readmit        Action = "readmit"
	TransferLeader Action = "transfer-leader"
)

// Request is an Action on a node, which is named by its SPIFFE ID or the last part of that.
type Request struct {
	Action Action `json:"action"`
	Node   string `json:"node,omitzero"`
}

// Cluster is both groups, as one voter manages them.
type Cluster struct {
	Authz, Secrets *Group
	keyring        *secrets.Keyring
}

// NewCluster adds the routes that voters call on each other.
func NewCluster(authz, secretsGroup *Group, keyring *secrets.Keyring, mux route.Mux) *Cluster {
	c := &Cluster{authz, secretsGroup, keyring}
	// The secrets group's routes admit voters alone.
	secretsGroup.Route(mux, "POST", managePath, route.JSON(func(call *route.Call, r Request) (Report, error) {
		if err := c.CheckMember(call.By); err != nil {
			return Report{}, err
		}
		return c.lead(call.R.Context(), r)
	}))
	secretsGroup.Route(mux, "POST", keysPath, route.JSON(c.serveKeys))
	return c
}

// CheckMember returns an error unless a node has joined, and has not been removed.
func (c *Cluster) CheckMember(node svid.Peer) error {
	if !c.Authz.Node.Status().Membership.Includes(node.ID.String()) {
		return problem.Newf(problem.NotPermitted, "%s is not a member of the cluster", node.ID)
	}
	return c.Authz.Admit(node)
}

// Run does the leader's chores in both groups, until ctx ends.
func (c *Cluster) Run(ctx context.Context) error {
	for ticks := time.Tick(upkeepInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case now := <-ticks:
			if err := errors.Join(c.Authz.upkeep(ctx, now), c.Secrets.upkeep(ctx, now)); err != nil {
				return err
			}
		}
	}
}

// Do has the leader carry out r, and reports on the cluster after it.
func (c *Cluster) Do(ctx context.Context, r Request) (Report, error) {
	status := c.Authz.Node.Status()
	if self, _ := status.Membership.Find(status.ID); r.Action == Remove && names(r.Node, self.SpiffeID) {
		return Report{}, problem.New(problem.Conflict, "a voter cannot remove itself: run this on another voter")
	}
	tries := uint(10)
	if r.Action == "" {
		tries = 1
	}
	report, err := backoff.Retry(ctx, func() (Report, error) {
		report, err := c.ask(ctx, r)
		if p, ok := errors.AsType[*problem.Problem](err); ok && !p.Retryable {
			err = backoff.Permanent(err)
		}
		return report, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(300*time.Millisecond)), backoff.WithMaxTries(tries))
	if err != nil && r.Action == "" {
		return c.report(), nil
	}
	if err == nil && r.Action == Remove {
		err = c.awaitGone(ctx, r.Node)
	}
	return report, backoff.LastError(err)
}

// awaitGone waits until the secrets group has removed a node too, so that the
// next removal counts the right voters.
func (c *Cluster) awaitGone(ctx context.Context, name string) error {
	_, err := backoff.Retry(ctx, func() (route.None, error) {
		if slices.ContainsFunc(c.Secrets.Node.Status().Membership.Members, func(m cluster.Member) bool { return names(name, m.SpiffeID) }) {
			return route.None{}, problem.New(problem.Unavailable, "the node is barred, and the secrets group will drop it when it has a leader")
		}
		return route.None{}, nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(2*callLimit))
	return backoff.LastError(err)
}

func (c *Cluster) ask(ctx context.Context, r Request) (Report, error) {
	if c.Authz.Node.Status().Leads() {
		return c.lead(ctx, r)
	}
	leader, err := c.Authz.Leader()
	if err != nil {
		return Report{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	return c.Authz.Client.Call[Report](ctx, leader, c.Secrets.Path(managePath), r)
}

func names(name, spiffeID string) bool { return name == spiffeID || name == path.Base(spiffeID) }

// identify returns the one identity that name stands for.
func identify(name string, identities []string) (string, error) {
	slices.Sort(identities)
	switch matches := slices.DeleteFunc(slices.Compact(identities), func(id string) bool { return !names(name, id) }); len(matches) {
	case 0:
		return "", problem.Newf(problem.NotFound, "no node is named %.200q; corbel cluster status lists them", name)
	case 1:
		return matches[0], nil
	default:
		return "", problem.Newf(problem.BadRequest, "%q stands for each of %q: give the whole SPIFFE ID", name, matches)
	}
}

func (c *Cluster) lead(ctx context.Context, r Request) (Report, error) {
	status := c.Authz.Node.Status()
	if !status.Leads() {
		return Report{}, errNotLeader
	}
	known := slices.Clone(status.Membership.Barred)
	for _, m := range status.Membership.Members {
		known = append(known, m.SpiffeID)
	}
	// An SVID can be barred whether or not it is a member now.
	if parsed, err := spiffeid.FromString(r.Node); err == nil && r.Action == Remove && svid.RoleOf(parsed).IsNode() {
		known = append(known, r.Node)
	}
	id, err := identify(r.Node, known)
	switch {
	case r.Action == "":
		err = nil
	case r.Action == TransferLeader && r.Node == "":
		err = c.Authz.Yield(ctx)
	case !slices.Contains([]Action{Remove, Readmit, TransferLeader}, r.Action):
		err = problem.New(problem.BadRequest, "unknown action "+strconv.Quote(string(r.Action)))
	case err != nil:
	case r.Action == Remove:
		err = c.remove(ctx, id)
	case r.Action == Readmit:
		_, err = c.Authz.edit(ctx, func(status cluster.Status) (uint64, cluster.Membership, error) {
			next := status.Membership
			next.Barred = slices.DeleteFunc(slices.Clone(next.Barred), func(barred string) bool { return barred == id })
			return status.ID, next, nil
		})
	default:
		err = c.transferTo(ctx, status, id)
	}
	return c.report(), err
}

func (c *Cluster) transferTo(ctx context.Context, status cluster.Status, spiffeID string) error {
	i := slices.IndexFunc(status.Membership.Members, func(m cluster.Member) bool { return m.SpiffeID == spiffeID && m.Voter })
	switch {
	case i < 0 || !c.Authz.alive(status, status.Membership.Members[i].ID):
		return problem.Newf(problem.Conflict, "%s is not a running voter", spiffeID)
	case status.Membership.Members[i].ID == status.ID:
		return nil
	}
	return c.Authz.transfer(ctx, status.Membership.Members[i].ID)
}

func (c *Cluster) remove(ctx context.Context, spiffeID string) error {
	if spiffeID == c.Authz.Client.ID().String() {
		// The next leader does it, when the request is repeated.
		return cmp.Or(c.Authz.Yield(ctx), error(errNotLeader))
	}
	return c.Authz.editAll(ctx, func(status cluster.Status) (gone uint64, _ cluster.Membership, _ error) {
		var voters, running int
		for _, m := range status.Membership.Members {
			if m.SpiffeID == spiffeID {
				gone = m.ID
			} else if m.Voter {
				if voters++; c.Authz.alive(status, m.ID) {
					running++
				}
			}
		}
		next := status.Membership.Without(gone)
		if 2*running <= voters {
			return 0, next, problem.Newf(problem.Conflict, "only %d of the other %d voters are running, which would be no quorum", running, voters)
		}
		if !slices.Contains(next.Barred, spiffeID) {
			next.Barred, gone = append(slices.Clone(next.Barred), spiffeID), cmp.Or(gone, status.ID)
		}
		return gone, next, nil
	})
}
