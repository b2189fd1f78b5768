// Package system starts and loads each system under test as a real process on loopback,
// and turns questions into requests in its own protocol.
package system

import (
	"context"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/load"
)

// System is a running server that holds a cloud.
type System interface {
	// Prepare builds the requests for questions of one size.
	Prepare(ctx context.Context, questions []cloud.Question) (*load.Workload, error)
}

// doFunc adapts a function to load.Conn.
type doFunc func(i int) error

func (do doFunc) Do(i int) error { return do(i) }

func expectedAnswers(questions []cloud.Question) [][]bool {
	allowed := make([][]bool, len(questions))
	for i, q := range questions {
		allowed[i] = q.Allowed()
	}
	return allowed
}
