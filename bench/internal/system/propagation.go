package system

import (
	"context"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/cloud"
)

// toggle is one grant that is written and deleted in turn, and the check that it decides.
type toggle struct {
	// Sending writes[i] makes answers[i] the right reply to check. The grant starts absent.
	writes  [][]byte
	answers []cloud.Question
	check   []byte
}

// newToggle returns a toggle that changes no other question's answer.
func (s *Corbel) newToggle() (t toggle, err error) {
	project := s.cloud.Projects[slices.IndexFunc(s.cloud.Projects, (*cloud.Target).Active)]
	grants := checkapi.ChurnGrants(project)
	user, granted := grants[0].Actor, grants[0].Role
	tokens, err := s.config.Issuer.Tokens([]*cloud.Actor{user})
	if err != nil {
		return t, err
	}
	for _, role := range []cloud.Role{granted, cloud.NoRole} {
		t.answers = append(t.answers,
			cloud.Question{User: user, Operation: cloud.Operation{Needs: granted}, Checks: []cloud.Check{{Target: project, Role: role}}})
	}
	t.check = checkapi.CheckRequest(t.answers[0], tokens[0])
	t.writes, err = checkapi.ChurnRequests(grants)
	return t, err
}

// Propagation writes and deletes a grant on the leader, pairs times each. For every write it
// returns the time from the acknowledgement until the replica's changed answer arrived.
func (c *Cluster) Propagation(ctx context.Context, pairs int) ([]time.Duration, error) {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	t, err := c.replica.newToggle()
	if err != nil {
		return nil, err
	}
	leader, err := c.leader(ctx)
	if err != nil {
		return nil, err
	}
	writer, err := c.voters[leader].operator.dial(ctx)
	if err != nil {
		return nil, err
	}
	reader, err := c.replica.caller.dial(ctx)
	if err != nil {
		return nil, err
	}
	// With the grant's absence confirmed, every sample is of a change.
	if _, err := t.awaitAnswer(reader, 1); err != nil {
		return nil, err
	}
	delays := make([]time.Duration, 2*pairs)
	for i := range delays {
		if err := write(writer, t.writes[i%2]); err != nil {
			return nil, err
		}
		if delays[i], err = t.awaitAnswer(reader, i%2); err != nil {
			return nil, err
		}
	}
	return delays, nil
}

// awaitAnswer asks without pause until the reply is answers[i], and returns how long that
// took. Every earlier reply must be the other answer.
func (t toggle) awaitAnswer(conn *checkapi.Conn, i int) (took time.Duration, err error) {
	start := time.Now()
	err = await("a write's effect on the replica", 0, func() (bool, error) {
		body, err := conn.RoundTrip(t.check)
		if took = time.Since(start); err != nil {
			return false, err
		}
		if checkapi.Verify(body, t.answers[i]) == nil {
			return true, nil
		}
		return false, checkapi.Verify(body, t.answers[1-i])
	})
	return took, err
}
