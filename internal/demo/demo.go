// Package demo runs an example cloud on a real voter and a real replica, and
// asks them real questions.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/internal/serve"
)

// Options is the demo's settings.
type Options struct {
	Listen         string `help:"The voter's public address; by default any free port." default:"127.0.0.1:0" placeholder:"ADDR"`
	InternalListen string `help:"The voter's internal address; by default any free port." default:"127.0.0.1:0" placeholder:"ADDR"`
	Exit           bool   `help:"Exit after the tour instead of staying up."`
}

// Run gives the tour, and then serves until ctx ends.
func Run(ctx context.Context, options Options, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "corbel-demo-")
	if err != nil {
		return err
	}
	t := &tour{out: out, dir: dir, tokens: make(map[string]string)}
	defer func() { err = errors.Join(err, t.replica.stop(), t.voter.stop(), os.RemoveAll(dir)) }()
	if t.give(ctx, options); t.err != nil && ctx.Err() == nil {
		return t.err
	}
	if !options.Exit {
		fmt.Fprintln(out, "\nPress Ctrl-C to stop; the folder is then removed.")
		<-ctx.Done()
	}
	return nil
}

// node is a server that runs in this process.
type node struct {
	*serve.Server
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// start runs a server as its own command line would, and waits until it is ready.
func (t *tour) start[Options any](ctx context.Context, run func(context.Context, Options, *slog.Logger, func(*serve.Server)) error, name string, args ...string) *node {
	var options Options
	if t.err == nil {
		_, t.err = kong.Must(&options).Parse(append(args, "--data", filepath.Join(t.dir, name)))
	}
	if t.err != nil {
		return nil
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	n, started := &node{cancel: cancel, done: make(chan struct{})}, make(chan *serve.Server, 1)
	go func() {
		defer close(n.done)
		log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
		n.err = run(life, options, log, func(s *serve.Server) { started <- s })
	}()
	select {
	case n.Server = <-started:
		t.await(ctx, n, true)
	case <-n.done:
		t.err = n.err
		return nil
	}
	return n
}

// await waits until a node is ready, or no longer.
func (t *tour) await(ctx context.Context, n *node, ready bool) {
	for ticks := time.Tick(10 * time.Millisecond); t.err == nil && (n.Ready() == nil) != ready; {
		select {
		case <-ticks:
		case <-n.done:
			t.err = errors.New("a node stopped")
		case <-ctx.Done():
			t.err = ctx.Err()
		}
	}
}

func (n *node) stop() error {
	if n == nil {
		return nil
	}
	n.cancel()
	<-n.done
	return n.err
}
