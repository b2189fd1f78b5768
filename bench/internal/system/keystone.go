package system

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/proc"
)

// keystoneSQL makes the tables that Corbel reads, with Keystone's keys and indexes, from the records in the table loaded.
const keystoneSQL = `
CREATE TABLE project (id varchar(64) PRIMARY KEY, name varchar(64), domain_id varchar(64), parent_id varchar(64), enabled boolean, is_domain boolean);
CREATE TABLE "user" (id varchar(64) PRIMARY KEY, domain_id varchar(64), enabled boolean, created_at timestamp, last_active_at date);
CREATE TABLE user_option (user_id varchar(64), option_id varchar(4), option_value text, PRIMARY KEY (user_id, option_id));
CREATE TABLE "group" (id varchar(64) PRIMARY KEY, domain_id varchar(64), name varchar(64));
CREATE TABLE identity_provider (id varchar(64) PRIMARY KEY, authorization_ttl integer);
CREATE TABLE user_group_membership (user_id varchar(64), group_id varchar(64), PRIMARY KEY (user_id, group_id));
CREATE TABLE expiring_user_group_membership (user_id varchar(64), group_id varchar(64), idp_id varchar(64), last_verified timestamp, PRIMARY KEY (user_id, group_id, idp_id));
CREATE TABLE role (id varchar(64) PRIMARY KEY, name varchar(255), domain_id varchar(64));
CREATE TABLE implied_role (prior_role_id varchar(64), implied_role_id varchar(64), PRIMARY KEY (prior_role_id, implied_role_id));
CREATE TYPE type AS ENUM ('UserProject', 'GroupProject', 'UserDomain', 'GroupDomain');
CREATE TABLE assignment (type type, actor_id varchar(64), target_id varchar(64), role_id varchar(64), inherited boolean, PRIMARY KEY (type, actor_id, target_id, role_id, inherited));
CREATE INDEX ON assignment (actor_id);
CREATE TABLE system_assignment (type varchar(64), actor_id varchar(64), target_id varchar(64), role_id varchar(64), inherited boolean, PRIMARY KEY (type, actor_id, target_id, role_id, inherited));
CREATE TABLE revocation_event (id integer PRIMARY KEY, issued_before timestamp, user_id varchar(64), audit_id varchar(32), audit_chain_id varchar(32), trust_id varchar(64), access_token_id varchar(64), consumer_id varchar(64));
CREATE INDEX ON revocation_event (issued_before);

CREATE TEMPORARY TABLE r AS SELECT r.* FROM loaded, jsonb_to_record(line) AS r(kind text, id text, name text, domain_id text, parent_id text,
	enabled boolean, user_id text, group_id text, implies text[], actor text, role_id text, target text, reach text);
INSERT INTO project SELECT id, name, coalesce(domain_id, '<<keystone.domain.root>>'), coalesce(parent_id, domain_id), enabled IS NOT FALSE, kind = 'domain' FROM r WHERE kind IN ('domain', 'project');
INSERT INTO "user" SELECT id, domain_id, enabled IS NOT FALSE FROM r WHERE kind = 'user';
INSERT INTO "group" SELECT id, domain_id, name FROM r WHERE kind = 'group';
INSERT INTO user_group_membership SELECT user_id, group_id FROM r WHERE kind = 'membership';
INSERT INTO role SELECT id, name, '<<null>>' FROM r WHERE kind = 'role';
INSERT INTO implied_role SELECT id, unnest(implies) FROM r WHERE kind = 'role';
INSERT INTO assignment SELECT (initcap(split_part(actor, ':', 1)) || initcap(split_part(target, ':', 1)))::type, split_part(actor, ':', 2), split_part(target, ':', 2), role_id, inherited
	FROM r, unnest('{false,true}'::bool[]) inherited
	WHERE kind = 'grant' AND target <> 'system' AND (reach = 'subtree' OR inherited = (coalesce(reach, '') = 'below'));
CREATE PUBLICATION corbel FOR ALL TABLES`

// Keystone is a cloud in Keystone's tables, with the records that stay in Raft.
type Keystone struct {
	uri     string
	cloud   *cloud.Cloud
	records []string
}

// LoadKeystone puts a cloud into a new database. Its global readers, which Keystone cannot express, are grants in Raft.
func LoadKeystone(ctx context.Context, pg *Postgres, c *cloud.Cloud, issuer *checkapi.Issuer) (_ *Keystone, err error) {
	const database = "keystone"
	k := &Keystone{cloud: c, records: []string{`{"kind":"store","id":"keystone","all_domains":true}` + "\n"}}
	var state bytes.Buffer
	if _, err := checkapi.WriteState(&state, c, issuer); err != nil {
		return nil, err
	}
	lines := strings.Split(strings.TrimSpace(state.String()), "\n")
	for _, line := range lines {
		var r struct{ Kind, Target string }
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			return nil, err
		}
		if r.Kind == "issuer" || r.Kind == "caller" || r.Kind == "operation" || r.Kind == "role" || r.Target == string(cloud.System) {
			k.records = append(k.records, line+"\n")
		}
	}
	if k.uri, err = pg.create(ctx, database); err != nil {
		return nil, err
	}
	err = pg.with(ctx, database, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "CREATE TEMPORARY TABLE loaded AS SELECT unnest($1::text[])::jsonb AS line", lines)
		if err == nil {
			_, err = conn.Exec(ctx, keystoneSQL)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return k, pg.settle(ctx, database)
}

// Start starts a Corbel that reads the tables, by queries or from its index, and waits until it does.
func (k *Keystone) Start(ctx context.Context, group *proc.Group, config CorbelConfig, indexed bool) (*Corbel, error) {
	// The load keeps more requests waiting than a service would.
	config.Flags = []string{"--keystone-database", k.uri, "--store-timeout", "1m"}
	if indexed {
		config.Flags = append(config.Flags, "--keystone-stream", k.uri)
	}
	s, err := startWith(ctx, group, config, func(w io.Writer) (int, error) {
		_, err := io.WriteString(w, strings.Join(k.records, ""))
		return len(k.records), err
	})
	if err != nil {
		return nil, err
	}
	for ticks := time.Tick(50 * time.Millisecond); ; <-ticks {
		var status struct {
			Keystone struct {
				LagMS *int `json:"lag_ms"`
				Index bool `json:"index"`
			} `json:"keystone"`
		}
		body, err := s.operator.ask(ctx, checkapi.Get("/v4/node"))
		if err := cmp.Or(err, json.Unmarshal(body, &status), ctx.Err()); err != nil {
			return nil, fmt.Errorf("wait for Keystone's tables: %w", err)
		}
		if status.Keystone.LagMS != nil && status.Keystone.Index == indexed {
			return s, s.hold(ctx, k.cloud)
		}
	}
}
