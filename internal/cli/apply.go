package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
)

type applyCommand struct {
	running
	DryRun bool     `help:"Show what would change, and change nothing."`
	Files  []string `arg:"" name:"file" help:"JSON Lines, JSON or YAML; - is standard input."`
}

func (c *applyCommand) Run(ctx context.Context, out io.Writer) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	files, size, err := openFiles(c.Files)
	if err != nil {
		return err
	}
	bar := newProgress(size, os.Stderr)
	for i := range files {
		files[i].Text = bar.track(files[i].Text, i == len(files)-1)
	}
	result, err := client.Apply(ctx, c.DryRun, files...)
	if bar.stop(); err != nil {
		return err
	}
	if c.DryRun {
		return printChanges(out, result)
	}
	return printWritten(out, result)
}

// printWritten prints the version of a write, and its warnings and counts on standard error.
func printWritten(out io.Writer, result operator.Result) error {
	for _, warning := range result.Warnings {
		fmt.Fprintf(os.Stderr, "warning: %s\n", printable(warning))
	}
	fmt.Fprintf(os.Stderr, "%d created, %d updated, %d deleted, %d unchanged\n", result.Created, result.Updated, result.Deleted, result.Unchanged)
	return printJSON(out, struct {
		Version iam.Version `json:"version"`
	}{result.Version})
}

// openFiles returns the files, which stay open until the process ends, and
// their total size, or -1 if that cannot be known.
func openFiles(names []string) (files []admin.File, size int64, err error) {
	for _, name := range names {
		file := os.Stdin
		if name == "-" {
			name = ""
		} else if file, err = os.Open(name); err != nil {
			return nil, 0, err
		}
		switch info, err := file.Stat(); {
		case err != nil:
			return nil, 0, err
		case info.IsDir():
			return nil, 0, fmt.Errorf("%s is a folder: name the files in it", name)
		case !info.Mode().IsRegular() || size < 0:
			size = -1
		default:
			size += info.Size()
		}
		files = append(files, admin.File{Name: name, Text: file})
	}
	return files, size, nil
}

// printChanges prints a dry run as a diff.
func printChanges(out io.Writer, result operator.Result) error {
	text := bufio.NewWriter(out)
	for _, change := range result.Changes {
		for i, side := range [...]iam.Change{change.Before, change.After} {
			if side.Record == nil {
				continue
			}
			fmt.Fprintf(text, "%c ", "-+"[i])
			if err := printJSON(text, side); err != nil {
				return err
			}
		}
	}
	if more := result.Changed() - len(result.Changes); more > 0 {
		fmt.Fprintf(text, "... and %d more\n", more)
	}
	printAccess(text, result.Access)
	fmt.Fprintf(text, "Dry run: %d to create, %d to update, %d to delete, %d unchanged.\n", result.Created, result.Updated, result.Deleted, result.Unchanged)
	return text.Flush()
}

type exportCommand struct{ running }

func (c *exportCommand) Run(ctx context.Context, out io.Writer) error {
	return c.download(ctx, api.ExportPath, out)
}
