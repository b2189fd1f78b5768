package cli

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// bigInput is the size from which sending takes long enough to show.
const bigInput = 4 << 20

// progress shows how much of the input the server has read.
type progress struct {
	bar  *progressbar.ProgressBar
	size int64
	read int64
}

// newProgress takes the size of the input, or -1.
func newProgress(size int64, to *os.File) *progress {
	p := &progress{size: size}
	if size >= 0 {
		size++ // the last step is the server's
	}
	p.bar = newBar(size, to, progressbar.OptionSetDescription("reading"), progressbar.OptionShowBytes(true))
	return p
}

func newBar(size int64, to *os.File, options ...progressbar.Option) *progressbar.ProgressBar {
	// A log file gets a few updates, not a stream of them.
	every := 2 * time.Second
	if term.IsTerminal(int(to.Fd())) {
		every = 100 * time.Millisecond
	}
	return progressbar.NewOptions64(size, append(options, progressbar.OptionSetWriter(to), progressbar.OptionThrottle(every),
		progressbar.OptionSetWidth(30), progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))...)
}

func (p *progress) shown() bool { return max(p.size, p.read) >= bigInput }

// track counts what is read from r, which may be the last of the input.
func (p *progress) track(r io.Reader, last bool) io.Reader {
	return readerFunc(func(b []byte) (int, error) {
		n, err := r.Read(b)
		if p.read += int64(n); p.shown() {
			_ = p.bar.Set64(p.read) // a bar that cannot be drawn stops nothing
			if last && errors.Is(err, io.EOF) {
				p.bar.Describe("checking and writing")
				_ = p.bar.RenderBlank()
			}
		}
		return n, err
	})
}

func (p *progress) stop() {
	if p.bar.IsStarted() {
		_ = p.bar.Finish()
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }
