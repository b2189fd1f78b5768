package system

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/report"
)

// watchInterval paces the replica's checks, so that they leave the cores to the election.
const watchInterval = time.Millisecond

// Failover kills the leader several times, while the replica is asked the questions round and round.
func (c *Cluster) Failover(ctx context.Context, kills int, questions []cloud.Question) (report.Failover, error) {
	var f report.Failover
	t, err := c.replica.newToggle()
	if err != nil {
		return f, err
	}
	requests := c.replica.requests(questions)
	group, ctx := errgroup.WithContext(ctx)
	reader, err := c.replica.caller.dial(ctx)
	if err != nil {
		return f, err
	}
	over := make(chan struct{})
	group.Go(func() error {
		defer close(over)
		for range kills {
			resumed, err := c.killLeader(ctx, t)
			if err != nil {
				return err
			}
			f.Resumed = append(f.Resumed, resumed)
		}
		return nil
	})
	group.Go(func() error {
		pace := time.Tick(watchInterval)
		for i := 0; ; i = (i + 1) % len(requests) {
			if err := tally(&f, reader, requests[i], questions[i]); err != nil {
				return fmt.Errorf("the replica, during failover: %w", err)
			}
			select {
			case <-over:
				return nil
			case <-pace:
			}
		}
	})
	err = group.Wait()
	return f, err
}

// tally counts one check as answered or refused. A wrong answer is an error.
func tally(f *report.Failover, conn *checkapi.Conn, request []byte, q cloud.Question) error {
	start := time.Now()
	body, err := conn.RoundTrip(request)
	f.SlowestCheck = max(f.SlowestCheck, time.Since(start))
	if refusal := (*checkapi.RefusalError)(nil); errors.As(err, &refusal) {
		f.Refused++
		return nil
	}
	if err != nil {
		return err
	}
	f.Answered++
	return checkapi.Verify(body, q)
}

// killLeader returns the time from the signal until a survivor acknowledged a write, and
// leaves the cluster whole again.
func (c *Cluster) killLeader(ctx context.Context, t toggle) (time.Duration, error) {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	leader, err := c.leader(ctx)
	if err != nil {
		return 0, err
	}
	survivor, err := c.voters[(leader+1)%len(c.voters)].operator.dial(ctx)
	if err != nil {
		return 0, err
	}
	// A write just before the kill leaves the followers their whole timeout to wait.
	if err := write(survivor, t.writes[0]); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := c.voters[leader].process.Kill(); err != nil {
		return 0, err
	}
	if err := write(survivor, t.writes[1]); err != nil {
		return 0, err
	}
	resumed := time.Since(start)
	_, err = c.voters[leader].start(ctx)
	return resumed, err
}
