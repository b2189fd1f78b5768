package system

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	spice "github.com/authzed/authzed-go/proto/authzed/api/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/proc"
)

//go:embed models/spicedb-flat.zed
var spiceDBSchema string

const (
	spiceDBName        = "spicedb"
	spiceDBImportChunk = 5000
)

type spiceDB struct {
	grpcServer
	consistency *spice.Consistency
}

// StartSpiceDB loads the cloud into SpiceDB.
func StartSpiceDB(ctx context.Context, group *proc.Group, pg *Postgres, c *cloud.Cloud) (Peer, error) {
	uri, err := pg.create(ctx, spiceDBName)
	if err != nil {
		return Peer{}, err
	}
	common := []string{"--datastore-engine", "postgres", "--datastore-conn-uri", uri, "--skip-release-check", "--log-level", "error"}
	migrate := proc.Command{Name: "spicedb-migrate", Program: spiceDBName, Args: append([]string{"datastore", "migrate", "head"}, common...)}
	if err := group.Run(ctx, migrate); err != nil {
		return Peer{}, err
	}
	key := bearerToken(rand.Text())
	start := func(name string, flags ...string) (grpcServer, error) {
		addrs, err := proc.FreeAddrs(1)
		if err != nil {
			return grpcServer{}, err
		}
		return startGRPC(ctx, group, proc.Command{Name: name, Program: spiceDBName, Args: slices.Concat([]string{
			"serve", "--grpc-addr", addrs[0].String(), "--grpc-preshared-key", string(key),
			"--telemetry-endpoint=", "--metrics-enabled=false", "--dispatch-max-depth", "200",
			// Each new revision starts with an empty cache, so keep to one for the whole run.
			"--datastore-revision-quantization-interval", "6h",
			// A server waiting to lead the heartbeat sleeps for that interval, and cannot be stopped.
			"--enable-revision-heartbeat=false",
		}, common, flags)}, addrs[0].String(), grpc.WithPerRPCCredentials(key))
	}

	var uncached spiceDB
	if uncached.grpcServer, err = start("spicedb-uncached", "--dispatch-cache-enabled=false"); err != nil {
		return Peer{}, err
	}
	if err := uncached.load(ctx, flatten(c)); err != nil {
		return Peer{}, fmt.Errorf("load SpiceDB: %w", err)
	}
	if err := pg.settle(ctx, spiceDBName); err != nil {
		return Peer{}, err
	}
	cached := uncached
	cached.grpcServer, err = start("spicedb-cached")
	return Peer{Uncached: uncached, Cached: cached}, err
}

// load imports the tuples, and has every later check ask for a revision that holds them.
func (s *spiceDB) load(ctx context.Context, tuples []tuple) error {
	schemas := spice.NewSchemaServiceClient(s.conn)
	if _, err := schemas.WriteSchema(ctx, &spice.WriteSchemaRequest{Schema: spiceDBSchema}); err != nil {
		return err
	}
	stream, err := spice.NewPermissionsServiceClient(s.conn).ImportBulkRelationships(ctx)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(tuples, spiceDBImportChunk) {
		var request spice.ImportBulkRelationshipsRequest
		for _, t := range chunk {
			subject := &spice.SubjectReference{Object: spiceDBObject(t.subject)}
			if t.toMembers() {
				subject.OptionalRelation = memberRelation
			}
			request.Relationships = append(request.Relationships,
				&spice.Relationship{Resource: spiceDBObject(t.resource), Relation: t.relation, Subject: subject})
		}
		if err := stream.Send(&request); errors.Is(err, io.EOF) {
			break // The server ended the stream, and CloseAndRecv says why.
		} else if err != nil {
			return err
		}
	}
	if _, err := stream.CloseAndRecv(); err != nil {
		return err
	}
	head, err := schemas.ReadSchema(ctx, &spice.ReadSchemaRequest{})
	s.consistency = &spice.Consistency{Requirement: &spice.Consistency_AtLeastAsFresh{AtLeastAsFresh: head.GetReadAt()}}
	return err
}

func (s spiceDB) Prepare(_ context.Context, questions []cloud.Question) (*load.Workload, error) {
	return s.prepare(questions,
		call{spice.PermissionsService_CheckPermission_FullMethodName, s.encodeSingle, decodeSpiceDBSingle},
		call{spice.PermissionsService_CheckBulkPermissions_FullMethodName, s.encodeBatch, decodeSpiceDBBatch})
}

func spiceDBObject(o object) *spice.ObjectReference {
	return &spice.ObjectReference{ObjectType: o.kind, ObjectId: o.id}
}

func spiceDBItem(q cloud.Question, i int) *spice.CheckBulkPermissionsRequestItem {
	return &spice.CheckBulkPermissionsRequestItem{
		Resource:   spiceDBObject(targetObject(q.Checks[i].Target)),
		Permission: q.Operation.Needs.String(),
		Subject:    &spice.SubjectReference{Object: spiceDBObject(actorObject(q.User))},
	}
}

func (s spiceDB) encodeSingle(q cloud.Question) proto.Message {
	item := spiceDBItem(q, 0)
	return &spice.CheckPermissionRequest{
		Consistency: s.consistency, Resource: item.GetResource(), Permission: item.GetPermission(), Subject: item.GetSubject(),
	}
}

func (s spiceDB) encodeBatch(q cloud.Question) proto.Message {
	request := &spice.CheckBulkPermissionsRequest{Consistency: s.consistency}
	for i := range q.Checks {
		request.Items = append(request.Items, spiceDBItem(q, i))
	}
	return request
}

func decodeSpiceDBSingle(encoded []byte) ([]bool, error) {
	var reply spice.CheckPermissionResponse
	if err := reply.UnmarshalVT(encoded); err != nil {
		return nil, err
	}
	return appendSpiceDBDecision(nil, reply.GetPermissionship())
}

// decodeSpiceDBBatch reads only the item of each pair. A pair also echoes its request, and
// decoding that would spend cores that the server needs. A pair that failed has no item,
// so the count of decisions comes out wrong.
func decodeSpiceDBBatch(encoded []byte) (decisions []bool, err error) {
	const pairsField, itemField = 2, 2
	for pair := range messageFields(encoded, pairsField) {
		for encodedItem := range messageFields(pair, itemField) {
			var item spice.CheckBulkPermissionsResponseItem
			if err := item.UnmarshalVT(encodedItem); err != nil {
				return nil, err
			}
			if decisions, err = appendSpiceDBDecision(decisions, item.GetPermissionship()); err != nil {
				return nil, err
			}
		}
	}
	return decisions, nil
}

func appendSpiceDBDecision(decisions []bool, p spice.CheckPermissionResponse_Permissionship) ([]bool, error) {
	allowed := p == spice.CheckPermissionResponse_PERMISSIONSHIP_HAS_PERMISSION
	if !allowed && p != spice.CheckPermissionResponse_PERMISSIONSHIP_NO_PERMISSION {
		return nil, fmt.Errorf("no decision: %s", p)
	}
	return append(decisions, allowed), nil
}

// messageFields yields each value of a field, up to the first field that is not length-delimited.
func messageFields(message []byte, field protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(message) > 0 {
			number, wireType, tagLength := protowire.ConsumeTag(message)
			if tagLength < 0 || wireType != protowire.BytesType {
				return
			}
			value, length := protowire.ConsumeBytes(message[tagLength:])
			if length < 0 || number == field && !yield(value) {
				return
			}
			message = message[tagLength+length:]
		}
	}
}

// bearerToken sends SpiceDB's preshared key with each call.
type bearerToken string

func (t bearerToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(t)}, nil
}

func (bearerToken) RequireTransportSecurity() bool { return false }
