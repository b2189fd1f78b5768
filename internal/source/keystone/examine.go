package keystone

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// Level is how a check came out.
type Level string

// The levels. With a Warning, answers are still right.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failed  Level = "failed"
)

// Finding is the outcome of one check of a store.
type Finding struct {
	Level Level  `json:"level"`
	Check string `json:"check"`
	// Cause and Remedy are empty if all is well.
	Cause  string `json:"cause,omitzero"`
	Remedy string `json:"remedy,omitzero"`
}

// Judge returns the finding of a check that failed with err, or did not.
func Judge(check string, err error, remedy string) Finding {
	if err == nil {
		return Finding{Level: OK, Check: check}
	}
	return Finding{Failed, check, err.Error(), remedy}
}

// Verify returns the finding of a condition in SQL, which is at level unless that holds.
func (p *Pool) Verify(ctx context.Context, level Level, check, condition, remedy string) Finding {
	var holds bool
	if err := p.QueryRow(ctx, "SELECT coalesce(("+condition+"), false)").Scan(&holds); err != nil {
		return Finding{level, check, err.Error(), remedy}
	} else if !holds {
		return Finding{Level: level, Check: check, Remedy: remedy}
	}
	return Finding{Level: OK, Check: check}
}

// Privileged returns the condition that the role has one of some privileges on every table.
func Privileged(list []Table, privileges string) string {
	return fmt.Sprintf("SELECT bool_and(has_table_privilege(t, '%s')) FROM unnest('{%s}'::regclass[]) t", privileges, List(list))
}

// Examine checks the database's reach, privileges and settings; with the URL of a stream, what that needs too.
func (d *Database) Examine(ctx context.Context, streamURL string) []Finding {
	findings := []Finding{Judge("--keystone-database answers", d.Ping(ctx), "check the URL, and pg_hba.conf")}
	if findings[0].Level != OK {
		return findings
	}
	verify := func(level Level, check, condition, remedy string) {
		findings = append(findings, d.Verify(ctx, level, check, condition, remedy))
	}
	role := d.Config().ConnConfig.User
	all := List(slices.Concat(DecisionTables, CatalogTables))
	verify(Failed, "the role can read Keystone's tables", Privileged(DecisionTables, "SELECT"), fmt.Sprintf("GRANT SELECT ON %s TO %s", all, role))
	verify(Failed, "no policy hides rows", fmt.Sprintf("SELECT NOT bool_or(row_security_active(t)) FROM unnest('{%s}'::regclass[]) t", List(DecisionTables)), "ALTER ROLE "+role+" BYPASSRLS")
	verify(Warning, "the role can read the catalog", Privileged(CatalogTables, "SELECT"), fmt.Sprintf("GRANT SELECT ON %s TO %s", List(CatalogTables), role))
	verify(Warning, "the role cannot write", fmt.Sprintf("SELECT NOT bool_or(has_table_privilege(t, 'INSERT, UPDATE, DELETE, TRUNCATE')) FROM unnest('{%s}'::regclass[]) t", List(DecisionTables)),
		"use a role that has only SELECT")
	verify(Warning, "the server is a standby", "pg_is_in_recovery()", "read a standby, so that checks outlast the primary")
	verify(Warning, "a promotion is noticed at once", "NOT pg_is_in_recovery() OR pg_has_role('pg_read_all_stats', 'USAGE')", "GRANT pg_read_all_stats TO "+role)
	if streamURL == "" {
		return findings
	}
	verify(Failed, "the server can decode its log", "current_setting('wal_level') = 'logical' AND current_setting('server_version_num')::int >= 160000",
		"run PostgreSQL 16 or later, with wal_level = logical on the primary and the standby")
	verify(Warning, "the primary keeps what the stream needs", "NOT pg_is_in_recovery() OR current_setting('hot_standby_feedback')::bool", "set hot_standby_feedback = on")
	_, _, err := d.published(ctx)
	findings = append(findings, Judge("the publication carries every change", err, ""))
	config, err := StreamConfig(streamURL)
	if err == nil {
		var conn *pgconn.PgConn
		if conn, err = pgconn.ConnectConfig(ctx, config); err == nil {
			err = conn.Close(ctx)
		}
	}
	findings = append(findings, Judge("--keystone-stream answers", err, "give its role REPLICATION, and allow for it in max_wal_senders"))
	if d.indexed.Load() == nil {
		findings = append(findings, Finding{Level: Warning, Check: "the index is built", Remedy: "the node's log says why not; a new slot waits for the primary to run pg_log_standby_snapshot()"})
	}
	return findings
}
