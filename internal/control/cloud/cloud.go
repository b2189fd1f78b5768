// Package cloud is the control plane's side of an existing OpenStack cloud: it
// reads the primary's position, writes assignments, and has Keystone validate its tokens.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/join"
	"github.com/corbel-iam/corbel/internal/source/keystone"
	"github.com/corbel-iam/corbel/internal/source/raftsource"
)

// Options is what only a voter is told of Keystone.
type Options struct {
	KeystonePrimary string `help:"The primary of Keystone's database, which lag is measured against and grants are written to; by default --keystone-database." placeholder:"URL"`
	KeystoneURL     string `name:"keystone-url" help:"Keystone's API, such as https://keystone.example/v3: exchange its Fernet tokens." placeholder:"URL"`
}

// timeout bounds each thing that is asked of Keystone or of its primary.
const timeout = 20 * time.Second

// Keystone is one voter's connections to a cloud, any of which it may lack.
type Keystone struct {
	source  *raftsource.Source
	stores  *join.Stores
	primary *keystone.Pool
	api     string
	http    *http.Client
	log     *slog.Logger
	nudges  *rate.Limiter
}

// Open connects nowhere yet. database is the node's --keystone-database. The caller must Close the result.
func Open(options Options, database string, source *raftsource.Source, stores *join.Stores, log *slog.Logger) (_ *Keystone, err error) {
	k := &Keystone{source: source, stores: stores, log: log, nudges: rate.NewLimiter(2, 1), http: &http.Client{
		Timeout: timeout, Transport: &http.Transport{MaxConnsPerHost: 32, MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute},
		// A redirect would take the token along.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if options.KeystoneURL != "" {
		if err := iam.CheckSecureURL(options.KeystoneURL); err != nil {
			return nil, fmt.Errorf("--keystone-url %w", err)
		}
		k.api = strings.TrimSuffix(strings.TrimRight(options.KeystoneURL, "/"), "/v3") + "/v3"
	}
	if database == "" && options.KeystonePrimary != "" {
		return nil, errors.New("--keystone-primary needs --keystone-database")
	} else if database != "" {
		if k.primary, err = keystone.NewPool(cmp.Or(options.KeystonePrimary, database)); err != nil {
			return nil, fmt.Errorf("--keystone-primary %w", err)
		}
	}
	return k, nil
}

// Close releases the connections.
func (k *Keystone) Close() error {
	if k.http.CloseIdleConnections(); k.primary != nil {
		k.primary.Close()
	}
	return nil
}

var (
	errNoPrimary   = problem.New(problem.Unavailable, "this needs the primary of Keystone's database: start this voter with --keystone-database and --keystone-primary")
	errPrimaryDown = problem.New(problem.Unavailable, "the primary of Keystone's database failed or did not answer in time; corbel doctor says why")
)

// Position returns the primary's present position, which includes every write that Keystone has acknowledged.
func (k *Keystone) Position(ctx context.Context) (keystone.Position, error) {
	if k.primary == nil {
		return keystone.Position{}, errNoPrimary
	}
	ctx, cancel := context.WithTimeout(ctx, keystone.ProbeTimeout)
	defer cancel()
	switch at, standby, err := k.primary.Position(ctx); {
	case err != nil:
		return at, errPrimaryDown
	case standby:
		return at, errNoPrimary
	default:
		return at, nil
	}
}

// Nudge has the primary log its running transactions, which a standby needs to make a slot.
func (k *Keystone) Nudge(ctx context.Context) {
	if k.primary != nil && k.nudges.Allow() {
		ctx, cancel := context.WithTimeout(ctx, keystone.ProbeTimeout)
		defer cancel()
		_, _ = k.primary.Exec(ctx, "SELECT pg_log_standby_snapshot()") // a busy primary does so by itself, and Examine reports a missing privilege
	}
}

// Examine checks what a voter needs of the primary and of the API.
func (k *Keystone) Examine(ctx context.Context) (findings []keystone.Finding) {
	if k.api != "" {
		findings = append(findings, keystone.Judge("--keystone-url answers", k.ping(ctx), "check the URL, and that this host trusts its certificate"))
	}
	if k.primary == nil {
		return findings
	}
	reach := k.primary.Verify(ctx, keystone.Failed, "--keystone-primary answers, and is a primary", "NOT pg_is_in_recovery()", "give --keystone-primary the primary's URL")
	if findings = append(findings, reach); reach.Level != keystone.OK {
		return findings
	}
	role := k.primary.Config().ConnConfig.User
	return append(findings,
		k.primary.Verify(ctx, keystone.Failed, "the primary's role can read Keystone's tables", keystone.Privileged(keystone.DecisionTables, "SELECT"),
			fmt.Sprintf("GRANT SELECT ON %s TO %s", keystone.List(keystone.DecisionTables), role)),
		k.primary.Verify(ctx, keystone.Warning, "grants can be written to Keystone", "has_table_privilege('assignment', 'INSERT') AND has_table_privilege('assignment', 'DELETE')",
			"if they are to be: GRANT INSERT, DELETE ON assignment TO "+role),
		k.primary.Verify(ctx, keystone.Warning, "an idle primary does not delay an index",
			"current_setting('wal_level') <> 'logical' OR has_function_privilege(to_regprocedure('pg_log_standby_snapshot()'), 'EXECUTE')",
			"GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot() TO "+role),
	)
}
