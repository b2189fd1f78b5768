package explain

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
)

// A version is kept for PinLife after a page last found it to be the present
// one, unless MaxPins newer ones push it out.
const (
	PinLife = 5 * time.Minute
	MaxPins = 64
)

var errUnpinned = problem.New(problem.Conflict, "this node does not hold the cursor's version: ask the node that gave the cursor, or start the listing again")

// Pins keeps the versions that listings are in the middle of, so that every page
// of one reads the same state. It is safe for concurrent use.
type Pins struct {
	// Open returns the present state.
	Open func() (source.Walk, error)

	mu   sync.Mutex
	kept map[string]*pin

	notes notes
}

type pin struct {
	asOf   time.Time // guarded by the Pins
	expiry *time.Timer

	using sync.Mutex
	walk  source.Walk // nil once released
}

// Read calls read on a version, or on the present state if version is "". asOf is a
// time at which the present state was current, and read is told the same of the
// state that it gets. It returns whether more pages will need that state.
func (ps *Pins) Read(version string, asOf time.Time, read func(w source.Walk, pad *Pad, asOf time.Time) (more bool, _ error)) error {
	present, err := ps.Open()
	if err != nil {
		return err
	}
	page := func(w source.Walk, asOf time.Time) (bool, error) {
		pad := &Pad{notes: &ps.notes}
		more, err := read(w, pad, asOf)
		if err = cmp.Or(w.Settle(), err); err == nil && pad.left != nil {
			ps.notes.add(*pad.left)
		}
		return more, err
	}
	if version == "" || version == string(present.Version()) {
		if more, err := page(present, asOf); err != nil || !more {
			return cmp.Or(present.Close(), err)
		}
		return ps.keep(present, asOf)
	}
	if err := present.Close(); err != nil {
		return err
	}
	p, asOf := ps.find(version)
	if p == nil {
		return errUnpinned
	}
	p.using.Lock()
	defer p.using.Unlock()
	if p.walk == nil {
		return errUnpinned
	}
	_, err = page(p.walk, asOf)
	return err
}

func (ps *Pins) find(version string) (p *pin, asOf time.Time) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p = ps.kept[version]; p != nil {
		asOf = p.asOf
	}
	return p, asOf
}

// keep takes w over.
func (ps *Pins) keep(w source.Walk, asOf time.Time) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	version := string(w.Version())
	if p := ps.kept[version]; p != nil && p.expiry.Stop() {
		p.asOf = asOf
		p.expiry.Reset(PinLife)
		return w.Close()
	} else if p != nil {
		_ = ps.release(version) // the page that failed has said so
	}
	if len(ps.kept) == MaxPins {
		oldest := ""
		for v, p := range ps.kept {
			if oldest == "" || p.asOf.Before(ps.kept[oldest].asOf) {
				oldest = v
			}
		}
		_ = ps.release(oldest) // likewise
	}
	for _, p := range ps.kept {
		// It may hold an index that has since been built anew.
		if p.using.TryLock() {
			_ = p.walk.Settle() // a failure stays, for its next page to report
			p.using.Unlock()
		}
	}
	p := &pin{asOf: asOf, walk: w}
	p.expiry = time.AfterFunc(PinLife, func() {
		ps.mu.Lock()
		defer ps.mu.Unlock()
		if ps.kept[version] == p {
			_ = ps.release(version) // likewise
		}
	})
	if ps.kept == nil {
		ps.kept = make(map[string]*pin)
	}
	ps.kept[version] = p
	return nil
}

// release waits for any page that is reading the version. The caller holds ps.mu.
func (ps *Pins) release(version string) error {
	p := ps.kept[version]
	delete(ps.kept, version)
	p.expiry.Stop()
	p.using.Lock()
	defer p.using.Unlock()
	ps.notes.forget(version)
	w := p.walk
	p.walk = nil
	return w.Close()
}

// Close releases every version.
func (ps *Pins) Close() (err error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for version := range ps.kept {
		err = errors.Join(err, ps.release(version))
	}
	return err
}
