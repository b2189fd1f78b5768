package system

import (
	"context"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/proc"
)

// endpoint is a server's address with any identity to show it.
type endpoint struct {
	addr     string
	identity checkapi.Identity
	// sheddable makes a 429 a load.ErrShed.
	sheddable bool
}

func (e endpoint) dial(ctx context.Context) (*checkapi.Conn, error) {
	return e.identity.Dial(ctx, e.addr)
}

// ask sends one request on a connection of its own.
func (e endpoint) ask(ctx context.Context, request []byte) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := e.dial(ctx)
	if err != nil {
		return nil, err
	}
	return conn.RoundTrip(request)
}

func (e endpoint) workload(server *proc.Process, requests [][]byte, check func(i int, body []byte) error) *load.Workload {
	return &load.Workload{
		Requests:  len(requests),
		ServerCPU: server.CPU,
		Dial: func(ctx context.Context) (load.Conn, error) {
			conn, err := e.dial(ctx)
			return doFunc(func(i int) error {
				body, err := conn.RoundTrip(requests[i])
				switch {
				case err == nil:
					return check(i, body)
				case e.sheddable && checkapi.Shed(err):
					return load.ErrShed
				}
				return err
			}), err
		},
	}
}
