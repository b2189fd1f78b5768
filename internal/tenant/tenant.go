// Package tenant is what people and their keys can do with workspaces, whatever
// the transport. A workspace is a domain and a member is a grant, so the one
// evaluator authorizes it all.
//
// A request is authenticated once, which makes this node current. Its operation
// is then authorized, and a write authorizes it again among its own conditions.
package tenant

import (
	"cmp"
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/semaphore"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/control/records"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/journal"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant/signin"
)

// Service is the tenant layer of one voter.
type Service struct {
	Config

	// guesses are counted apart, or people's expired tokens behind a proxy would shut the operator out.
	failures, guesses *failures
	// extras is open while content that replies can do without is not worth waiting for.
	extras *gobreaker.CircuitBreaker[route.None]
	roster roster
	// signedIn has the profile of each token whose sign-in has been recorded.
	signedIn *lru.Cache[string, signin.Profile]
	// logoAddresses has "" for a logo that is an image.
	logos, logoAddresses *lru.Cache[logoID, string]
	uses                 keyUses
	// draining has this node move one run of events at a time.
	draining *semaphore.Weighted
	// drainedAt is the last entry after which no event was queued. draining guards it.
	drainedAt store.EntryID
	// erased has when the leader first erased each deleted workspace's content.
	erased map[string]time.Time
}

// Config is what a Service needs.
type Config struct {
	authority.Guard
	Records *records.Writer
	Vault   *secrets.Vault
	Content *content.Store
	// Provider is nil if people have none.
	Provider *signin.Provider
	// Decisions logs the answers of Decide.
	Decisions *journal.Journal
	Log       *slog.Logger

	// InternalToken, unless empty, lets its holder act as the operator.
	InternalToken string
	// MaxWorkspaces bounds the workspaces that a person is a member of.
	MaxWorkspaces int
	// EventAge is how long events are kept.
	EventAge time.Duration
}

// New returns a Service. The node must not be running yet.
func New(config Config) (*Service, error) {
	s := &Service{
		Config: config, failures: newFailures(), guesses: newFailures(), extras: newExtras(), draining: semaphore.NewWeighted(1),
		signedIn: newCache[string, signin.Profile](1 << 17), erased: make(map[string]time.Time),
		logos: newCache[logoID, string](256), logoAddresses: newCache[logoID, string](1 << 15),
	}
	s.roster.store = s.Records.Node.Store()
	s.Records.Node.OnApply(s.roster.follow)
	return s, s.roster.load()
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // only a size below one fails
	return cache
}

// after returns the moment some hours after another.
func after(start iam.Instant, hours float64) iam.Instant {
	return iam.InstantOf(start.Time().Add(time.Duration(hours * float64(time.Hour))))
}

// sooner returns the earlier of two expiries, of which zero is none.
func sooner(x, y iam.Instant) iam.Instant { return min(cmp.Or(x, y), cmp.Or(y, x)) }

// Ref names something by its id.
type Ref struct {
	ID string `json:"id" minLength:"1" maxLength:"128" doc:"Its id." arg:""`
}
