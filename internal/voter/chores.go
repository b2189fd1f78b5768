package voter

import (
	"context"
	"iter"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/control/signing"
	"github.com/corbel-iam/corbel/internal/iam"
)

const (
	choreInterval = 200 * time.Millisecond
	// choreShare is the inverse of the most of its time that a leader gives one chore.
	choreShare = 50
)

// whileLeading adds a job that the leader does at once, and then again and again.
func (v *voter) whileLeading(what string, every time.Duration, do func(context.Context) error) {
	v.repeat(what, every, func() bool { return v.Node.Status().Leads() }, do)
}

// sweep is whileLeading for a job that deletes by age, and so goes by a time that has surely passed.
func (v *voter) sweep(what string, every time.Duration, do func(_ context.Context, settled time.Time) error) {
	v.whileLeading(what, every, func(ctx context.Context) error { return do(ctx, v.Clock.Settled()) })
}

// repeat adds a job that is done again and again, while it is wanted.
func (v *voter) repeat(what string, every time.Duration, wanted func() bool, do func(context.Context) error) {
	var due time.Time
	var last error
	v.Keep("this node could not "+what+", and will try again", choreInterval, func(ctx context.Context) error {
		if start := time.Now(); wanted() && !start.Before(due) {
			last = do(ctx)
			due = start.Add(max(every, min(time.Minute, choreShare*time.Since(start))))
		}
		return last
	})
}

// settleIn fetches a tier key that this node has missed and, the first time that
// it leads, brings the built-in records and the issuer up to its release and settings.
func (v *voter) settleIn(ctx context.Context) error {
	for ticks := time.Tick(choreInterval / 10); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if v.vault.Writer().Node.Status().ID != 0 && !v.vault.HasKey() {
			v.members.ShareKeys(ctx)
			ticks = time.Tick(choreInterval)
		}
		if !v.established.Load() && v.Node.Status().Leads() {
			_, err := v.vault.Authz.Update(ctx, false, planBuiltins)
			if err == nil {
				err = v.keys.Establish(ctx, signing.Settings{Iss: v.URL, Chosen: v.PublicURL != "", Audience: v.options.TokenAudience})
			}
			v.established.Store(err == nil)
			ticks = time.Tick(choreInterval)
		}
	}
}

// planBuiltins is the one write that needs no authority, since it gives the first.
func planBuiltins(r store.Reader) (iter.Seq[store.Op], error) {
	plan, err := apply.Builtins(r).Plan(r, iam.Now())
	if err != nil {
		return nil, err
	}
	return plan.Ops(), nil
}
