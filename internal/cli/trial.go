package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize/english"

	"github.com/corbel-iam/corbel/internal/trial"
)

type testCommand struct {
	CallerClasses []string `help:"Traffic classes that callers may have, beyond core and integration." placeholder:"CLASS"`
	Files         []string `arg:"" name:"file" help:"Records and expectations, as JSON Lines, JSON or YAML; - is standard input."`
}

func (c *testCommand) Run(stdout io.Writer, program *kong.Context) error {
	signal.Reset(os.Interrupt) // nothing here needs winding down
	files, _, err := openFiles(c.Files)
	if err != nil {
		return err
	}
	t := trial.New(c.CallerClasses)
	for _, file := range files {
		if err := t.Read(file.Name, file.Text); err != nil {
			return err
		}
	}
	report, err := t.Run(time.Now())
	if err != nil {
		return err
	}
	out := bufio.NewWriter(stdout)
	for _, f := range report.Failures {
		if f.Name != "" {
			f.Where += " (" + f.Name + ")"
		}
		fmt.Fprintf(out, "%s: %s\n", printable(f.Where), printable(f.Message))
		if f.Explanation != nil {
			printExplanation(out, *f.Explanation)
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintf(out, "%d of %s as expected.\n", report.Answers-len(report.Failures), english.Plural(report.Answers, "answer", ""))
	if err = out.Flush(); err == nil && len(report.Failures) > 0 {
		program.Exit(exitDenied)
	}
	return err
}
