package keystone

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/index"
	"github.com/corbel-iam/corbel/internal/problem"
)

const (
	// Publication is the name of the publication that the index follows.
	Publication = "corbel"

	retryInterval = time.Second
	// An index that is this much older than its standby gives way to queries.
	maxIndexDelay = time.Second
	// A stream that is silent for this long, although it is asked to answer, is lost.
	maxSilence = 15 * time.Second
	// inIdentity flags a column that is sent with a delete.
	inIdentity = 1
)

// Indexed returns the index, if it may answer now for some positions; otherwise nil, and queries must.
func (d *Database) Indexed(settings *iam.Store, least iam.Positions, now time.Time) *Snapshot {
	s := d.indexed.Load()
	if s == nil || !s.holds(settings, now) {
		return nil
	}
	reached, floor := d.Reached(), d.floor.Load()
	if wanted, err := Wanted(least, reached.History); err != nil || s.Position.History != reached.History || s.Position.LSN < wanted ||
		floor != nil && floor.History == reached.History && s.Position.LSN < floor.LSN ||
		s.Position.LSN < reached.LSN && d.AsOf(reached).Sub(d.AsOf(s.Position)) > maxIndexDelay {
		return nil
	}
	return s
}

// holds reports whether the rows would be read now as they were. Users become inactive at midnight, with no write.
func (s *Snapshot) holds(settings *iam.Store, now time.Time) bool {
	return settings != nil && s.settings == *settings && (settings.InactiveDays == 0 || s.day.Equal(dayOf(now)))
}

// StreamConfig reads the URL of a role that may replicate.
func StreamConfig(url string) (*pgconn.Config, error) {
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, ErrURL
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, maxSilence)
	maps.Copy(config.RuntimeParams, map[string]string{
		"replication": "database", "application_name": "corbel", "DateStyle": "ISO", "client_encoding": "UTF8",
		// It holds the slot's snapshot in an idle transaction, for as long as the tables take to load.
		"idle_in_transaction_session_timeout": "0",
	})
	return config, nil
}

// Follow keeps an index from logical decoding until ctx ends, and builds it anew
// whenever the stream is lost. settings returns nil while no index is wanted.
func (d *Database) Follow(ctx context.Context, config *pgconn.Config, settings func() *iam.Store) {
	var latest problem.Latest
	every(ctx, retryInterval, func() {
		wanted := settings()
		if wanted == nil || d.Reached().History == "" {
			return
		}
		err := (&stream{Database: d, settings: settings}).run(ctx, config, *wanted)
		d.wantsSlot.Store(false)
		if was := d.indexed.Swap(nil); ctx.Err() == nil && (latest.IsNew(err) || was != nil) {
			d.Log.Warn("Keystone's domains are answered by queries until the stream returns", "reason", err.Error())
		}
	})
}

// publicationSQL returns a mark that changes with the publication, or NULL unless it carries every change of every table.
// The mark has the tables' files too, since no change is sent when a table is replaced or rewritten.
var publicationSQL = fmt.Sprintf(`WITH read AS (SELECT to_regclass(name)::oid AS id, n FROM unnest('{%[3]s}'::text[]) WITH ORDINALITY AS t(name, n))
	SELECT ARRAY(SELECT coalesce(id, 0) FROM read ORDER BY n), (SELECT concat(p.xmin,
		ARRAY(SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid ORDER BY oid), ARRAY(SELECT pg_relation_filenode(id) FROM read ORDER BY n))
	FROM pg_publication p WHERE pubname = '%[1]s' AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND %[2]d = (
		SELECT count(*) FROM pg_publication_tables t WHERE t.pubname = p.pubname AND rowfilter IS NULL
		AND format('%%I.%%I', schemaname, tablename) IN (SELECT (pg_identify_object('pg_class'::regclass, id, 0)).identity FROM read)))`,
	Publication, len(DecisionTables), List(DecisionTables))

// ErrPublication says what the stream lacks.
var ErrPublication = fmt.Errorf("the publication is missing, filtered or incomplete: on the primary, run CREATE PUBLICATION %s FOR TABLE %s", Publication, List(DecisionTables))

// published returns the object id of each of DecisionTables and a mark of the publication's definition,
// or ErrPublication. One that left changes out would freeze the index while its position moved on.
func (p *Pool) published(ctx context.Context) (oids []uint32, _ string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	var mark *string
	if err := p.QueryRow(ctx, publicationSQL).Scan(&oids, &mark); err != nil || mark == nil {
		return nil, "", cmp.Or(err, ErrPublication)
	}
	return oids, *mark, nil
}

// stream is one replication connection, and the index that it feeds.
type stream struct {
	*Database
	settings func() *iam.Store

	conn      *pgconn.PgConn
	builder   *index.Builder
	cloud     *Cloud
	policy    *decide.Policy
	present   Snapshot
	oids      []uint32
	relations map[uint32]relation
	inTxn     bool
}

// relation says where a table's Columns stand in the stream's tuples.
type relation struct {
	table   Table
	columns []int
}

// run returns only with an error.
func (s *stream) run(ctx context.Context, config *pgconn.Config, settings iam.Store) error {
	oids, publication, err := s.published(ctx)
	if s.oids = oids; err != nil {
		return err
	}
	if s.conn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return err
	}
	defer s.conn.Close(ctx)
	if err := s.load(ctx, settings); err != nil {
		return err
	}
	heard, checked := time.Now(), time.Time{}
	for {
		if now := time.Now(); now.Sub(heard) > maxSilence {
			return errors.New("the stream is silent")
		} else if now.Sub(checked) > retryInterval {
			if _, present, err := s.published(ctx); err != nil || present != publication {
				return cmp.Or(err, errors.New("the publication, or one of its tables, has changed"))
			}
			if checked = now; !s.present.holds(s.settings(), now) || s.present.Position.History != s.Reached().History || s.builder.Wasteful() {
				return errors.New("the index has to be built again")
			}
		}
		err := pglogrepl.SendStandbyStatusUpdate(ctx, s.conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: s.present.Position.LSN, ReplyRequested: true})
		round, cancel := context.WithTimeout(ctx, probeInterval)
		for err == nil {
			if err = s.receive(round); err == nil {
				heard = time.Now()
			}
		}
		if cancel(); ctx.Err() != nil || !pgconn.Timeout(err) {
			return err
		}
	}
}

// load reads the tables as they were where a new slot begins, and starts the stream there.
func (s *stream) load(ctx context.Context, settings iam.Store) error {
	// The slot is temporary, so that a node which has gone holds no log back.
	name, history := "corbel_"+strings.ToLower(rand.Text()), s.Reached().History
	s.wantsSlot.Store(true)
	slot, err := pglogrepl.CreateReplicationSlot(ctx, s.conn, name, "pgoutput", pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"})
	if s.wantsSlot.Store(false); err != nil {
		return err
	}
	start, err := pglogrepl.ParseLSN(slot.ConsistentPoint)
	s.builder, s.relations = index.NewBuilder(), make(map[uint32]relation)
	s.cloud = NewCloud(settings, time.Now(), s.builder.Apply)
	s.present = Snapshot{Position: Position{History: history}, settings: settings, day: s.cloud.today}
	if err := cmp.Or(err, s.Load(ctx, slot.SnapshotName, DecisionTables, s.cloud.Put)); err != nil {
		return err
	}
	err = pglogrepl.StartReplication(ctx, s.conn, name, start, pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names '" + Publication + "'"}})
	if err != nil {
		return err
	}
	s.Log.Info("Keystone's domains are answered from the index")
	return s.commit(start)
}

func (s *stream) commit(lsn pglogrepl.LSN) error {
	if err := s.cloud.Err(); err != nil {
		return err
	}
	if s.cloud.rolesChanged {
		s.policy = decide.NewPolicy(nil, s.cloud.Roles())
	}
	s.present.Graph = s.builder.Publish(s.policy)
	s.advance(lsn)
	return nil
}

func (s *stream) advance(lsn pglogrepl.LSN) {
	s.present.Position.LSN = max(s.present.Position.LSN, lsn)
	s.present.Public = s.present.Position.Public()
	s.indexed.Store(new(s.present))
}

func (s *stream) receive(ctx context.Context) error {
	message, err := s.conn.ReceiveMessage(ctx)
	switch m := message.(type) {
	case *pgproto3.ErrorResponse:
		return pgconn.ErrorResponseToPgError(m)
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		return errors.New("the server ended the stream")
	case *pgproto3.CopyData:
		if len(m.Data) > 0 && m.Data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
			// Between transactions, every commit up to its position has been sent.
			alive, err := pglogrepl.ParsePrimaryKeepaliveMessage(m.Data[1:])
			if err == nil && !s.inTxn {
				s.advance(alive.ServerWALEnd)
			}
			return err
		}
		data, err := pglogrepl.ParseXLogData(m.Data[min(1, len(m.Data)):])
		if err != nil {
			return err
		}
		change, err := pglogrepl.Parse(data.WALData)
		if err != nil {
			return err
		}
		return s.apply(change)
	}
	return err
}

func (s *stream) apply(message pglogrepl.Message) error {
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		s.inTxn = true
	case *pglogrepl.CommitMessage:
		s.inTxn = false
		return s.commit(m.TransactionEndLSN)
	case *pglogrepl.RelationMessage:
		return s.describe(m)
	case *pglogrepl.InsertMessage:
		return s.tuple(m.RelationID, m.Tuple, s.cloud.Put)
	case *pglogrepl.UpdateMessage:
		return cmp.Or(s.tuple(m.RelationID, m.OldTuple, s.cloud.Remove), s.tuple(m.RelationID, m.NewTuple, s.cloud.Put))
	case *pglogrepl.DeleteMessage:
		return s.tuple(m.RelationID, m.OldTuple, s.cloud.Remove)
	case *pglogrepl.TruncateMessage:
		if slices.ContainsFunc(m.RelationIDs, func(id uint32) bool { return slices.Contains(s.oids, id) }) {
			return errors.New("a table was truncated")
		}
	}
	return nil
}

func (s *stream) describe(m *pglogrepl.RelationMessage) error {
	i := slices.Index(s.oids, m.RelationID) // another schema may have a table of the same name
	if i < 0 {
		return nil
	}
	r := relation{table: DecisionTables[i]}
	for n, name := range r.table.Columns() {
		at := slices.IndexFunc(m.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == name })
		if at < 0 {
			return fmt.Errorf("the stream lacks the column %s of %s", name, r.table)
		}
		if n < tables[r.table].key && m.Columns[at].Flags&inIdentity == 0 {
			return fmt.Errorf("the stream does not say which row of %s is deleted: on the primary, run ALTER TABLE %[1]s REPLICA IDENTITY DEFAULT", r.table)
		}
		r.columns = append(r.columns, at)
	}
	s.relations[m.RelationID] = r
	return nil
}

// tuple passes a row on.
func (s *stream) tuple(id uint32, tuple *pglogrepl.TupleData, to func(Row)) error {
	if r, ok := s.relations[id]; ok && tuple != nil {
		row := Row{Table: r.table}
		for i, at := range r.columns {
			if tuple.Columns[at].DataType == pglogrepl.TupleDataTypeToast {
				return fmt.Errorf("the stream leaves out a long value of %s as unchanged", r.table)
			}
			row.Values[i] = string(tuple.Columns[at].Data)
		}
		to(row)
	}
	return nil
}
