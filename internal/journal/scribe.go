package journal

import (
	"iter"
	"sync/atomic"
)

// scribe writes on a caller's behalf. Nothing interrupts a write to a disk that
// does not answer, so a caller that made it itself could never be told.
//
// It is a coroutine, which runs on the caller's thread and in its place. To wake
// a goroutine for each write would cost about as much as the write.
type scribe struct {
	lines []byte
	next  func() (outcome, bool)
	stop  func()
	yield func(outcome) bool
	// writing is set during a write. Whoever clears it resumes the caller.
	writing atomic.Bool
	// left is closed once a caller that was dismissed has been resumed.
	left chan struct{}
}

// outcome is how a caller's wait ends.
type outcome struct {
	err       error
	dismissed bool
}

func newScribe(write func(lines []byte) error) *scribe {
	s := &scribe{left: make(chan struct{})}
	s.next, s.stop = iter.Pull(func(yield func(outcome) bool) {
		for s.yield = yield; ; {
			s.writing.Store(true)
			err := write(s.lines)
			if !s.writing.Swap(false) {
				<-s.left
				return
			}
			if !yield(outcome{err: err}) {
				return
			}
		}
	})
	return s
}

// write returns when lines are written, or the caller is dismissed. In that case
// the scribe keeps lines, and is of no further use; the caller must close left.
func (s *scribe) write(lines []byte) outcome {
	s.lines = lines
	o, _ := s.next()
	return o
}

// dismiss has the caller of any write under way return, and calls ended when that write does end.
//
// It yields from a third goroutine, which takes the place of whichever one waits on the coroutine.
// Package iter does not promise that: TestEveryCallerIsRefusedWhileTheFileBlocks holds each Go release to it.
func (s *scribe) dismiss(ended func()) {
	if s.writing.Swap(false) {
		go func() {
			s.yield(outcome{dismissed: true}) // this goroutine waits in the caller's place
			ended()
		}()
	}
}
