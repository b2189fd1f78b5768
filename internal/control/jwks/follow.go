package jwks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/commit"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

const (
	// minInterval is how often an unknown kid can bring a fetch forward.
	minInterval = 5 * time.Second
	maxFetches  = 8
)

// Follower keeps the replicated keys of the issuers that have a jwks_uri.
type Follower struct {
	authz    *commit.Writer
	failures *prometheus.CounterVec
	early    *rate.Limiter
	flights  singleflight.Group
}

// NewFollower returns a Follower that writes through authz.
func NewFollower(authz *commit.Writer, metrics prometheus.Registerer) *Follower {
	return &Follower{authz: authz, early: rate.NewLimiter(rate.Every(minInterval), 1), failures: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "corbel_jwks_fetch_failures_total", Help: "Failures to fetch an issuer's keys; the last ones fetched stay in force.",
	}, []string{"iss"})}
}

// Refresh fetches every issuer's keys or, with onlyNew, those that have none.
// It returns an index at which the state has them, or zero if nothing changed.
// One issuer's failure does not hold back another's keys.
func (f *Follower) Refresh(ctx context.Context, onlyNew bool) (index uint64, _ error) {
	var issuers []*iam.Issuer
	var orphans []string
	err := f.authz.Node.Store().Read(func(snap *store.Snapshot) (err error) {
		for key := range snap.Scan(store.Prefix(schema.FetchedPrefix)) {
			if !followed(snap, key) {
				orphans = append(orphans, key)
			}
		}
		issuers, err = schema.Issuers(snap)
		return err
	})
	if err := cmp.Or(err, f.authz.Delete(ctx, orphans, func(r store.Reader, key string) bool { return !followed(r, key) })); err != nil {
		return 0, err
	}
	issuers = slices.DeleteFunc(issuers, func(i *iam.Issuer) bool { return i.JWKSURI == "" || onlyNew && i.JWKS != nil })
	indexes, errs := make([]uint64, len(issuers)+1), make([]error, len(issuers))
	var fetches errgroup.Group
	fetches.SetLimit(maxFetches)
	for i, issuer := range issuers {
		fetches.Go(func() error {
			if indexes[i], errs[i] = f.follow(ctx, issuer); errs[i] != nil {
				f.failures.WithLabelValues(issuer.Iss).Inc()
				errs[i] = fmt.Errorf("the keys of issuer %q were not fetched: %w", issuer.Iss, errs[i])
			}
			return nil
		})
	}
	_ = fetches.Wait() // each has kept its own error
	return slices.Max(indexes), errors.Join(errs...)
}

// followed reports whether the fetched keys under key still have their issuer.
func followed(r store.Reader, key string) bool {
	issuer, err := schema.Get(r, &iam.Issuer{Iss: strings.TrimPrefix(key, schema.FetchedPrefix)})
	return err != nil || issuer != nil && issuer.JWKSURI != ""
}

func (f *Follower) follow(ctx context.Context, issuer *iam.Issuer) (uint64, error) {
	published, err := Fetch(ctx, issuer.JWKSURI)
	if err != nil {
		return 0, err
	}
	keys, err := credential.UsableKeys(published)
	if err != nil || bytes.Equal(keys, issuer.JWKS) {
		return 0, err
	}
	value, err := json.Marshal(schema.Fetched{URI: issuer.JWKSURI, JWKS: keys})
	if err != nil {
		return 0, err
	}
	return f.authz.Update(ctx, false, func(r store.Reader) (iter.Seq[store.Op], error) {
		// A slow fetch must not undo a later one, which may have dropped a key.
		current, err := schema.Get(r, issuer)
		if err != nil || current == nil || current.JWKSURI != issuer.JWKSURI {
			return nil, err
		}
		if err := schema.AddFetched(r, current); err != nil || !bytes.Equal(current.JWKS, issuer.JWKS) {
			return nil, err
		}
		return commit.Put(store.Op{Key: schema.FetchedPrefix + issuer.Iss, Value: string(value)}, schema.NewEpoch(schema.TrustEpoch)), nil
	})
}

// Try calls verify, and if that meets an unknown kid, brings the next fetch
// forward and calls it again.
func (f *Follower) Try(ctx context.Context, verify func() error) error {
	if err := verify(); !errors.Is(err, credential.ErrUnknownKey) {
		return err
	}
	// The regular refresh reports failures.
	_, _, _ = f.flights.Do("", func() (any, error) {
		if !f.early.Allow() {
			return nil, nil
		}
		return f.Refresh(context.WithoutCancel(ctx), false)
	})
	// Even if this call fetched nothing, another may have brought the key meanwhile.
	return verify()
}
