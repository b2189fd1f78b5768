package tenant

import (
	"cmp"
	"net/netip"

	"golang.org/x/time/rate"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Each address may present this many bad credentials at once, and so many a second after that.
const (
	failureBurst = 100
	failureRate  = 2
)

var errTooManyFailures = problem.New(problem.RateLimited, "too many credentials from this address have failed: wait a second, and send a good one")

// failures counts the bad credentials of each address.
//
// A good key or token passes even past the limit. Neither can be guessed, and
// behind a proxy, where all share an address, anyone could lock everyone out.
type failures struct {
	byAddress *lru.Cache[netip.Prefix, *rate.Limiter]
}

func newFailures() *failures { return &failures{newCache[netip.Prefix, *rate.Limiter](1 << 16)} }

// count returns the refusal of a bad credential: cause or, past the limit, one that says to wait.
func (f *failures) count(from netip.Addr, cause error) error {
	fresh := rate.NewLimiter(failureRate, failureBurst)
	known, _, _ := f.byAddress.PeekOrAdd(route.Network(from), fresh)
	if !cmp.Or(known, fresh).Allow() {
		return errTooManyFailures
	}
	return cause
}

// note is count for an error that may have any cause.
func (f *failures) note(from netip.Addr, err error) error {
	if problem.Is(err, problem.Unauthenticated) {
		return f.count(from, err)
	}
	return err
}

// check refuses an address that is past the limit.
func (f *failures) check(from netip.Addr) error {
	if known, ok := f.byAddress.Get(route.Network(from)); ok && known.Tokens() < 1 {
		return errTooManyFailures
	}
	return nil
}
