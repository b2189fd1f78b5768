package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

// readInput reads a file of up to limit bytes; - is standard input.
func readInput(name string, limit int) ([]byte, error) {
	files, _, err := openFiles([]string{name})
	if err != nil {
		return nil, err
	}
	signal.Reset(os.Interrupt) // reading cannot be cancelled
	data, err := io.ReadAll(io.LimitReader(files[0].Text, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", name, limit)
	}
	return data, err
}

// fromFile takes the whole request from a file.
type fromFile struct {
	File string `arg:"" help:"The spec, in JSON or YAML; - is standard input."`
}

func (f *fromFile) perform(ctx context.Context, i invocation) error {
	data, err := readInput(f.File, tenantapi.MaxUploadBytes)
	if err != nil {
		return err
	}
	if err := spec.Decode(data, i.request); err != nil {
		return fmt.Errorf("%s: %w", f.File, err)
	}
	return new(plainly).perform(ctx, i)
}

// uploading sends a file of cases.
type uploading struct {
	File string `arg:"" help:"CSV with a header, or JSON Lines; - is standard input. A name such as ID@VERSION.csv gives --id and --version."`
}

func (u *uploading) perform(ctx context.Context, i invocation) (err error) {
	upload, _ := i.request.(*eval.Upload)
	named := spec.HeadOfFile(u.File)
	upload.ID, upload.Version = cmp.Or(upload.ID, named.ID), cmp.Or(upload.Version, named.Version)
	if upload.Data, err = readInput(u.File, eval.MaxFileBytes); err != nil {
		return err
	}
	return new(plainly).perform(ctx, i)
}

type loadSharedCommand struct {
	running
	Folder string `arg:"" type:"existingdir" help:"It has any of harnesses/, datasets/, judges/ and runtimes/."`
}

func (c *loadSharedCommand) Run(ctx context.Context, out io.Writer) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	loaded, err := client.LoadShared(ctx, os.DirFS(c.Folder))
	var rows [][]string
	for _, file := range loaded {
		rows = append(rows, []string{file.Path, file.ID, file.Version, map[bool]string{true: "registered", false: "unchanged"}[file.Created]})
	}
	if rows == nil {
		return err
	}
	return errors.Join(printTable(out, []string{"FILE", "ID", "VERSION", "OUTCOME"}, rows), err)
}
