package system

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/proc"
)

// Peer is two servers of one product on one loaded database. Both stay up, so that their
// rounds can alternate with the others'.
type Peer struct {
	Uncached, Cached System
}

// grpcServer is a peer's process and the one connection that all its clients share.
type grpcServer struct {
	process *proc.Process
	conn    *grpc.ClientConn
}

// startGRPC starts a server and waits until it calls itself healthy. The connection closes when ctx ends.
func startGRPC(ctx context.Context, group *proc.Group, command proc.Command, addr string, options ...grpc.DialOption) (grpcServer, error) {
	retry := backoff.DefaultConfig
	retry.BaseDelay /= 20
	conn, err := grpc.NewClient("passthrough:///"+addr, append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: retry.MaxDelay}),
	)...)
	if err != nil {
		return grpcServer{}, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	command.Env = []string{"GOGC=800"}
	process, err := group.Serve(ctx, command, func(ctx context.Context) error {
		health, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{})
		if err == nil && health.GetStatus() != healthpb.HealthCheckResponse_SERVING {
			return fmt.Errorf("health is %s", health.GetStatus())
		}
		return err
	})
	return grpcServer{process, conn}, err
}

// call is one gRPC method that answers questions.
type call struct {
	method string
	encode func(cloud.Question) proto.Message
	// decode returns the decisions of an encoded reply, in the order asked.
	decode func(reply []byte) ([]bool, error)
}

// prepare encodes every request beforehand. An empty message carries the bytes each way,
// as its unknown fields, so the codec only copies them.
func (s grpcServer) prepare(questions []cloud.Question, single, batch call) (*load.Workload, error) {
	c := single
	if len(questions[0].Checks) > 1 {
		c = batch
	}
	requests := make([]emptypb.Empty, len(questions))
	for i, q := range questions {
		encoded, err := proto.Marshal(c.encode(q))
		if err != nil {
			return nil, err
		}
		requests[i].ProtoReflect().SetUnknown(encoded)
	}
	allowed := expectedAnswers(questions)
	return &load.Workload{
		Requests:  len(requests),
		ServerCPU: s.process.CPU,
		Dial: func(ctx context.Context) (load.Conn, error) {
			return doFunc(func(i int) error {
				var reply emptypb.Empty
				if err := s.conn.Invoke(ctx, c.method, &requests[i], &reply); err != nil {
					return err
				}
				got, err := c.decode(reply.ProtoReflect().GetUnknown())
				if err != nil {
					return err
				}
				return compareDecisions(got, allowed[i])
			}), nil
		},
	}, nil
}

func compareDecisions(got, want []bool) error {
	if len(got) != len(want) {
		return fmt.Errorf("%d decisions, want %d", len(got), len(want))
	}
	for i := range want {
		if got[i] != want[i] {
			return fmt.Errorf("decision %d: want allowed %t", i, want[i])
		}
	}
	return nil
}
