package api

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strconv"

	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
)

// dryRun reads the one parameter that every write takes. A value or a name that
// is not understood must not turn a trial into a write.
func (c *call) dryRun(others ...string) (bool, error) {
	query, err := c.Query(append(others, "dry_run")...)
	if err != nil || !query.Has("dry_run") {
		return false, err
	}
	dryRun, err := strconv.ParseBool(cmp.Or(query.Get("dry_run"), "true"))
	if err != nil {
		return false, problem.New(problem.BadRequest, "dry_run must be true or false")
	}
	return dryRun, nil
}

// apply takes one file as the body, or several as multipart/form-data.
func (c *call) apply() error {
	dryRun, err := c.dryRun()
	if err != nil {
		return err
	}
	needs := iam.OpStateWrite
	if dryRun {
		needs = iam.OpStateRead
	}
	// Before the body, so that a stranger cannot make this node read gigabytes.
	if err := c.Permit(c.By, needs); err != nil {
		return err
	}
	if c.R.ContentLength > apply.MaxBytes {
		return route.BodyError(&http.MaxBytesError{Limit: apply.MaxBytes})
	}
	c.TakeTime()
	body := http.MaxBytesReader(c.W, io.NopCloser(c.Stream(streamIdle)), apply.MaxBytes)
	batch := c.NewBatch()
	if err = readFiles(batch, c.R.Header.Get("Content-Type"), body); err == nil {
		// A client that is still sending would miss the reply.
		_, err = io.Copy(io.Discard, body)
	}
	if err != nil {
		return route.BodyError(err)
	}
	return c.write(batch, dryRun)
}

func readFiles(batch *apply.Batch, contentType string, body io.Reader) error {
	mediaType, params, _ := mime.ParseMediaType(contentType) // without one, the text decides
	if mediaType != "multipart/form-data" {
		return batch.Read("", mediaType, body)
	}
	for parts := multipart.NewReader(bufio.NewReaderSize(body, 64<<10), params["boundary"]); ; {
		part, err := parts.NextPart()
		// Only a bare EOF is the end: a body that is cut short gives a wrapped one.
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		// Part.FileName would drop the folders, and messages need the whole path.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if err := batch.Read(disposition["filename"], part.Header.Get("Content-Type"), part); err != nil {
			return err
		}
	}
}

func (c *call) write(batch *apply.Batch, dryRun bool) (err error) {
	var result operator.Result
	if dryRun {
		result, err = c.DryRun(c.R.Context(), c.By, batch)
	} else {
		result, err = c.Apply(c.R.Context(), c.By, batch)
	}
	if err != nil {
		return err
	}
	c.SetVersion(result.Version)
	return c.Reply(result)
}

// download streams a reply. begin must be called before the first byte, and only
// once nothing else can refuse the request.
func (c *call) download(contentType string, send func(begin func(iam.Version), out io.Writer) error) error {
	out, begun := bufio.NewWriterSize(c.Stream(streamIdle), 64<<10), false
	err := send(func(version iam.Version) {
		c.SetVersion(version)
		c.W.Header().Set("Content-Type", contentType)
		begun = true
	}, out)
	if begun && errors.Join(err, out.Flush()) != nil {
		route.Abort()
	}
	return err
}

func (c *call) export() error {
	return c.download("application/jsonl", func(begin func(iam.Version), out io.Writer) error {
		return c.Export(c.R.Context(), c.By, begin, func(record iam.Change) error {
			line, err := record.MarshalJSON()
			if err == nil {
				_, err = out.Write(append(line, '\n'))
			}
			return err
		})
	})
}

func (c *call) backup() error {
	return c.download("application/octet-stream", func(begin func(iam.Version), out io.Writer) error {
		return c.Backup(c.R.Context(), c.By, begin, out)
	})
}
