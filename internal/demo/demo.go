// Package demo runs an example cloud on a real server, and asks it real questions.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/alecthomas/kong"
	"golang.org/x/sync/errgroup"

	"github.com/corbel-iam/corbel/internal/serve"
	"github.com/corbel-iam/corbel/internal/voter"
)

// Options is the demo's settings.
type Options struct {
	Listen         string `help:"Public address; by default any free port." default:"127.0.0.1:0" placeholder:"ADDR"`
	InternalListen string `help:"Internal address; by default any free port." default:"127.0.0.1:0" placeholder:"ADDR"`
	Exit           bool   `help:"Exit after the tour instead of staying up."`
}

// parse fills in a server's options as its own command line would.
func parse[T any](args ...string) (options T, _ error) {
	parser, err := kong.New(&options)
	if err == nil {
		_, err = parser.Parse(args)
	}
	return options, err
}

// Run gives the tour, and then serves until ctx ends.
func Run(ctx context.Context, options Options, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "corbel-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	settings, err := parse[voter.Options]("--data", filepath.Join(dir, "data"), "--listen", options.Listen,
		"--internal-listen", options.InternalListen, "--log-level", "warn", "--log-format", "text")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return voter.Run(ctx, settings, settings.Logger(os.Stderr), func(s *serve.Server) {
			group.Go(func() error {
				if err := giveTour(ctx, s, dir, out); err != nil && ctx.Err() == nil {
					return err
				}
				if options.Exit {
					stop()
				} else {
					fmt.Fprintln(out, "\nPress Ctrl-C to stop; the folder is then removed.")
				}
				return nil
			})
		})
	})
	return group.Wait()
}
