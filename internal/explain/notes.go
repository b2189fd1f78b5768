package explain

import (
	"slices"
	"sync"

	"github.com/corbel-iam/corbel/internal/source"
)

// maxNotes is how many listings at once go on where their last page stopped. Any
// other works out again, for each page, where its candidates are.
const maxNotes = 16

// note is what a page has worked out, for the next one. It changes no answer.
type note struct {
	version, listing, after string
	// One of these is set.
	heads byHead
	ways  ways
}

// notes is safe for concurrent use.
type notes struct {
	mu   sync.Mutex
	kept []note
}

func (ns *notes) add(n note) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if ns.kept = append(ns.kept, n); len(ns.kept) > maxNotes {
		ns.kept = slices.Delete(ns.kept, 0, 1)
	}
}

func (ns *notes) take(version, listing, after string) (n note) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if i := slices.IndexFunc(ns.kept, func(n note) bool { return n.version == version && n.listing == listing && n.after == after }); i >= 0 {
		n = ns.kept[i]
		ns.kept = slices.Delete(ns.kept, i, i+1)
	}
	return n
}

func (ns *notes) forget(version string) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	ns.kept = slices.DeleteFunc(ns.kept, func(n note) bool { return n.version == version })
}

// noting is a Walk for one page, as Pins lends it. A Walk that is wrapped, to watch
// what is read of it, is none: each of its pages reads all that it rests on.
type noting struct {
	source.Walk
	notes *notes
	// left is kept only if every read of the page went well.
	left *note
}

// recall returns what the page before left for this one, or the zero note.
func (s Search) recall(listing string) note {
	if w, ok := s.Walk.(*noting); ok && s.After != "" {
		return w.notes.take(string(w.Version()), listing, s.After)
	}
	return note{}
}

// leave hands n to the page that follows one.
func (s Search) leave(listing string, page Page, n note) {
	if w, ok := s.Walk.(*noting); ok && page.Next != "" {
		n.version, n.listing, n.after, w.left = string(w.Version()), listing, page.Next, &n
	}
}
