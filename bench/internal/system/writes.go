package system

import (
	"context"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/load"
)

// WriteEach returns a workload that sends each write once.
func (s *Corbel) WriteEach(writes [][]byte) *load.Workload { return writeEach(writes, []*Corbel{s}) }

// WriteEach returns a workload that sends each write once, its connections spread over the voters.
func (c *Cluster) WriteEach(writes [][]byte) *load.Workload {
	return writeEach(writes, c.voters, c.replica)
}

func writeEach(writes [][]byte, voters []*Corbel, replicas ...*Corbel) *load.Workload {
	dialled := 0
	return &load.Workload{
		Requests: len(writes),
		Once:     true,
		Dial: func(ctx context.Context) (load.Conn, error) {
			dialled++
			conn, err := voters[dialled%len(voters)].operator.dial(ctx)
			return doFunc(func(i int) error { return write(conn, writes[i]) }), err
		},
		ServerCPU: func() (total time.Duration, err error) {
			for _, member := range slices.Concat(voters, replicas) {
				used, err := member.process.CPU()
				if err != nil {
					return 0, err
				}
				total += used
			}
			return total, nil
		},
	}
}

// write sends a write until it is acknowledged.
func write(conn *checkapi.Conn, request []byte) error {
	return await("a write's acknowledgement", retryPause, func() (bool, error) {
		_, err := conn.RoundTrip(request)
		if checkapi.Retryable(err) {
			return false, nil
		}
		return true, err
	})
}
