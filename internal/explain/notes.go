package explain

import (
	"slices"
	"sync"
)

// maxNotes is how many listings at once go on where their last page stopped. Any
// other works out again, for each page, where its candidates are.
const maxNotes = 16

// note is what a page has worked out, for the next one. It changes no answer.
type note struct {
	version, listing, after string
	// mirrored means that it rests on mirrored records, and so does any page that uses it.
	mirrored bool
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

// Pad is where one page finds the note of the page before, and leaves its own.
type Pad struct {
	notes *notes
	// left is kept only if every read of the page went well.
	left *note
}

// Mirror tells whether a page rests on mirrored records.
type Mirror interface {
	RestsOnMirror() bool
	RestOnMirror()
}

// recall returns what the page before left for this one, or the zero note.
func (s Search) recall(listing string) (n note) {
	if s.Pad != nil && s.After != "" {
		n = s.Pad.notes.take(string(s.Walk.Version()), listing, s.After)
	}
	if n.mirrored {
		s.Mirror.RestOnMirror()
	}
	return n
}

// leave hands n to the page that follows one.
func (s Search) leave(listing string, page Page, n note) {
	if s.Pad != nil && page.Next != "" {
		n.version, n.listing, n.after, n.mirrored = string(s.Walk.Version()), listing, page.Next, s.Mirror != nil && s.Mirror.RestsOnMirror()
		s.Pad.left = &n
	}
}
