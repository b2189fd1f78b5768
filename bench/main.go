// Command bench measures Corbel beside a bare server, memcached, OpenFGA and SpiceDB, and
// prints a Markdown report. Run it from this folder; README.md describes the method.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/bench/internal/suite"
)

func main() {
	var options suite.Options
	parsed := kong.Parse(&options, kong.Name("bench"), kong.Vars(suite.Choices),
		kong.Description("Measure Corbel beside its peers. The report goes to standard output, progress to standard error."))
	parsed.FatalIfErrorf(run(options))
}

func run(options suite.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	results, err := suite.Run(ctx, options)
	// A run that measured everything keeps its report even if a server then failed to stop.
	if results != nil {
		fmt.Print(results.Markdown())
	}
	return err
}
