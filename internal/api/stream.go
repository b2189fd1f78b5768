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
	"time"

	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// streamIdle is how long an operator's upload or download may stand still.
// Those are as long as the state is large, so the server's limit on a whole
// request does not suit them.
const streamIdle = 5 * time.Minute

// Setting a deadline fails only on a connection that is closed already.

func (c *call) extendWrite() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(streamIdle))
}

func (c *call) clearWriteDeadline() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Time{})
}

// patientBody is a request's body, under streamIdle.
type patientBody struct {
	control *http.ResponseController
	body    io.Reader
}

func (b patientBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(streamIdle))
	n, err := b.body.Read(p)
	if err != nil {
		// From here on a deadline would only cancel the request.
		_ = b.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

type patientReply struct{ *call }

func (r patientReply) Write(p []byte) (int, error) {
	r.extendWrite()
	return r.w.Write(p)
}

// dryRun reads the one parameter that every write takes. A value or a name that
// is not understood must not turn a trial into a write.
func (c *call) dryRun(others ...string) (bool, error) {
	query, err := c.query(append(others, "dry_run")...)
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
	if err := c.Permit(c.by, needs); err != nil {
		return err
	}
	c.clearWriteDeadline()
	body := patientBody{http.NewResponseController(c.w), http.MaxBytesReader(c.w, c.r.Body, apply.MaxBytes)}
	batch := c.NewBatch()
	if err = readFiles(batch, c.r.Header.Get("Content-Type"), body); err == nil {
		// A client that is still sending would miss the reply.
		_, err = io.Copy(io.Discard, body)
	}
	if err != nil {
		return bodyError(err)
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
		result, err = c.DryRun(c.r.Context(), c.by, batch)
	} else {
		result, err = c.Apply(c.r.Context(), c.by, batch)
	}
	if err != nil {
		return err
	}
	c.setVersion(result.Version)
	return reply(c, result)
}

func (c *call) export() error {
	var out *bufio.Writer
	err := c.Export(c.r.Context(), c.by, func(version iam.Version) {
		c.setVersion(version)
		c.w.Header().Set("Content-Type", "application/jsonl")
		out = bufio.NewWriterSize(patientReply{c}, 64<<10)
	}, func(record iam.Change) error {
		line, err := record.MarshalJSON()
		if err == nil {
			_, err = out.Write(append(line, '\n'))
		}
		return err
	})
	if out != nil && errors.Join(err, out.Flush()) != nil {
		panic(http.ErrAbortHandler) // so that half an export cannot pass for a whole one
	}
	return err
}
