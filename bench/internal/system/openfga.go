package system

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/oklog/ulid/v2"
	fga "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/proc"
)

//go:embed models/openfga-flat.json
var openFGAModel []byte

const openFGAName = "openfga"

type openFGA struct {
	grpcServer
	storeID, modelID string
}

// StartOpenFGA loads the cloud into OpenFGA.
func StartOpenFGA(ctx context.Context, group *proc.Group, pg *Postgres, c *cloud.Cloud) (Peer, error) {
	uri, err := pg.create(ctx, openFGAName)
	if err != nil {
		return Peer{}, err
	}
	datastore := []string{"--datastore-engine", "postgres", "--datastore-uri", uri}
	migrate := proc.Command{Name: "openfga-migrate", Program: openFGAName, Args: append([]string{"migrate"}, datastore...)}
	if err := group.Run(ctx, migrate); err != nil {
		return Peer{}, err
	}
	start := func(name string, flags ...string) (grpcServer, error) {
		addrs, err := proc.FreeAddrs(2)
		if err != nil {
			return grpcServer{}, err
		}
		return startGRPC(ctx, group, proc.Command{Name: name, Program: openFGAName, Args: slices.Concat([]string{
			"run", "--grpc-addr", addrs[0].String(), "--http-addr", addrs[1].String(),
			"--playground-enabled=false", "--metrics-enabled=false", "--log-level", "none",
			"--max-checks-per-batch-check", "1000", "--resolve-node-limit", "100", "--request-timeout", "1m",
		}, datastore, flags)}, addrs[0].String())
	}

	var uncached openFGA
	if uncached.grpcServer, err = start("openfga-uncached"); err != nil {
		return Peer{}, err
	}
	if err := uncached.load(ctx, pg, flatten(c)); err != nil {
		return Peer{}, fmt.Errorf("load OpenFGA: %w", err)
	}
	cached := uncached
	cached.grpcServer, err = start("openfga-cached",
		"--check-query-cache-enabled", "--check-query-cache-ttl", "24h", "--check-cache-limit", "1000000")
	return Peer{Uncached: uncached, Cached: cached}, err
}

// load writes the model through the API. OpenFGA has no bulk import and its Write call is
// slow, so the tuples are copied into its table, as the rows that Write would make.
func (o *openFGA) load(ctx context.Context, pg *Postgres, tuples []tuple) error {
	client := fga.NewOpenFGAServiceClient(o.conn)
	store, err := client.CreateStore(ctx, &fga.CreateStoreRequest{Name: "bench"})
	if err != nil {
		return err
	}
	var model fga.WriteAuthorizationModelRequest
	if err := protojson.Unmarshal(openFGAModel, &model); err != nil {
		return err
	}
	model.StoreId = store.GetId()
	written, err := client.WriteAuthorizationModel(ctx, &model)
	if err != nil {
		return err
	}
	o.storeID, o.modelID = store.GetId(), written.GetAuthorizationModelId()

	now := time.Now()
	columns := []string{"store", "object_type", "object_id", "relation", "_user", "user_type", "condition_name", "ulid", "inserted_at"}
	rows := pgx.CopyFromSlice(len(tuples), func(i int) ([]any, error) {
		t := tuples[i]
		user, userType := t.subject.String(), "user"
		if t.toMembers() {
			user, userType = user+"#"+memberRelation, "userset"
		}
		return []any{o.storeID, t.resource.kind, t.resource.id, t.relation, user, userType, "", ulid.Make().String(), now}, nil
	})
	if err := pg.with(ctx, openFGAName, func(conn *pgx.Conn) error {
		_, err := conn.CopyFrom(ctx, pgx.Identifier{"tuple"}, columns, rows)
		return err
	}); err != nil {
		return err
	}
	return pg.settle(ctx, openFGAName)
}

func (o openFGA) Prepare(_ context.Context, questions []cloud.Question) (*load.Workload, error) {
	return o.prepare(questions,
		call{fga.OpenFGAService_Check_FullMethodName, o.encodeSingle, decodeOpenFGASingle},
		call{fga.OpenFGAService_BatchCheck_FullMethodName, o.encodeBatch, decodeOpenFGABatch})
}

func openFGAKey(q cloud.Question, i int) *fga.CheckRequestTupleKey {
	return &fga.CheckRequestTupleKey{
		User: actorObject(q.User).String(), Relation: q.Operation.Needs.String(), Object: targetObject(q.Checks[i].Target).String(),
	}
}

func (o openFGA) encodeSingle(q cloud.Question) proto.Message {
	return &fga.CheckRequest{StoreId: o.storeID, AuthorizationModelId: o.modelID, TupleKey: openFGAKey(q, 0)}
}

func (o openFGA) encodeBatch(q cloud.Question) proto.Message {
	request := &fga.BatchCheckRequest{StoreId: o.storeID, AuthorizationModelId: o.modelID}
	for i := range q.Checks {
		request.Checks = append(request.Checks, &fga.BatchCheckItem{TupleKey: openFGAKey(q, i), CorrelationId: strconv.Itoa(i)})
	}
	return request
}

func decodeOpenFGASingle(encoded []byte) ([]bool, error) {
	var reply fga.CheckResponse
	err := proto.Unmarshal(encoded, &reply)
	return []bool{reply.GetAllowed()}, err
}

func decodeOpenFGABatch(encoded []byte) ([]bool, error) {
	var reply fga.BatchCheckResponse
	if err := proto.Unmarshal(encoded, &reply); err != nil {
		return nil, err
	}
	decisions := make([]bool, len(reply.GetResult()))
	for i := range decisions {
		result := reply.GetResult()[strconv.Itoa(i)]
		decision, ok := result.GetCheckResult().(*fga.BatchCheckSingleResult_Allowed)
		if !ok {
			return nil, fmt.Errorf("check %d has no decision: %v", i, result)
		}
		decisions[i] = decision.Allowed
	}
	return decisions, nil
}
