package system

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
)

const (
	// patience is how long a cluster may take over anything before the run fails.
	patience = 30 * time.Second
	// retryPause separates a refusal from the next attempt.
	retryPause = 5 * time.Millisecond
	// seedQuestions is how many answers of a newly seeded replica are verified.
	seedQuestions = 2000
)

// Cluster is a Corbel that two more voters and a replica have joined.
type Cluster struct {
	// voters starts with the founder.
	voters  []*Corbel
	replica *Corbel
}

// StartCluster grows a cluster from its founder.
func StartCluster(ctx context.Context, founder *Corbel) (*Cluster, error) {
	c := &Cluster{voters: []*Corbel{founder}}
	for _, name := range []string{"second", "third"} {
		voter, _, err := founder.join(ctx, "voter", name, c.voters, founder.config.Program, "serve")
		if err != nil {
			return nil, err
		}
		c.voters = append(c.voters, voter)
	}
	var err error
	c.replica, _, err = founder.addReplica(ctx, c.voters...)
	return c, err
}

// Voter returns the founder as a system to check against, and no more.
func (c *Cluster) Voter() System { return struct{ System }{c.voters[0]} }

// Replica returns the replica as a system to check against, and no more.
func (c *Cluster) Replica() System { return struct{ System }{c.replica} }

// Seed starts a new replica, and returns the time until it was ready and the number of
// grants that it had to take. It then verifies a sample of its answers.
func (s *Corbel) Seed(ctx context.Context, seed uint64) (took time.Duration, grants int, err error) {
	replica, took, err := s.addReplica(ctx, s)
	if err != nil {
		return 0, 0, err
	}
	_, err = replica.Prepare(ctx, s.cloud.Questions(seedQuestions, 1, seed))
	return took, len(s.cloud.Grants), err
}

func (s *Corbel) addReplica(ctx context.Context, peers ...*Corbel) (*Corbel, time.Duration, error) {
	return s.join(ctx, "learner", "replica", peers, s.config.Dataplane)
}

// join starts a node in s's cluster. It returns s as seen through that node, and the time
// that the node took to be ready.
func (s *Corbel) join(ctx context.Context, role, name string, peers []*Corbel, program string, words ...string) (*Corbel, time.Duration, error) {
	svidDir, err := s.issue(ctx, "spiffe://corbel.local/corbel/storage/"+role+"/"+name)
	if err != nil {
		return nil, 0, err
	}
	addrs := make([]string, len(peers))
	for i, peer := range peers {
		addrs[i] = peer.internal
	}
	member := *s
	member.config.Name += "-" + name
	member.node, err = newNode(s.group, member.config.Name, program, append(words, "--svid", svidDir, "--join", strings.Join(addrs, ","))...)
	if err != nil {
		return nil, 0, err
	}
	member.caller.addr, member.operator.addr = member.internal, member.internal
	took, err := member.start(ctx)
	return &member, took, err
}

// leader returns the index of the voter that leads, once exactly one says that it does.
func (c *Cluster) leader(ctx context.Context) (leader int, err error) {
	err = await("one leader", retryPause, func() (bool, error) {
		leaders := 0
		for i, voter := range c.voters {
			body, err := voter.operator.ask(ctx, checkapi.Get("/v4/node"))
			if err != nil {
				return false, err
			}
			var status struct {
				Leader bool `json:"leader"`
			}
			if err := json.Unmarshal(body, &status); err != nil {
				return false, err
			}
			if status.Leader {
				leader, leaders = i, leaders+1
			}
		}
		return leaders == 1, nil
	})
	return leader, err
}

// await calls done, with a pause between calls, until it returns true or fails.
func await(what string, pause time.Duration, done func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(pause) {
		ok, err := done()
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		if ok {
			return nil
		}
	}
	return fmt.Errorf("waited %s for %s", patience, what)
}

// Profile returns a CPU profile of the founding voter.
func (c *Cluster) Profile(ctx context.Context, seconds int) ([]byte, error) {
	return c.voters[0].Profile(ctx, seconds)
}
