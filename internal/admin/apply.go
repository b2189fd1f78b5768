package admin

import (
	"bufio"
	"context"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strconv"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/operator"
)

// File is records to apply, with the name that messages call them by.
type File struct {
	Name string
	Text io.Reader
}

// Apply writes files as one write or, with dryRun, only tries them.
func (c *Client) Apply(ctx context.Context, dryRun bool, files ...File) (operator.Result, error) {
	body, pipe := io.Pipe()
	out := bufio.NewWriterSize(pipe, 256<<10)
	form := multipart.NewWriter(out)
	go func() {
		err := writeForm(form, files)
		if err == nil {
			err = out.Flush()
		}
		// After an error the form has no end, so the server applies none of it.
		pipe.CloseWithError(err)
	}()
	defer body.Close()
	defer context.AfterFunc(ctx, func() { body.CloseWithError(ctx.Err()) })()
	path := api.ApplyPath + "?dry_run=" + strconv.FormatBool(dryRun)
	return decode[operator.Result](c.Do(ctx, http.MethodPost, path, form.FormDataContentType(), body))
}

func writeForm(form *multipart.Writer, files []File) error {
	for _, file := range files {
		disposition := mime.FormatMediaType("form-data", map[string]string{"name": "file", "filename": file.Name})
		part, err := form.CreatePart(textproto.MIMEHeader{"Content-Disposition": {disposition}})
		if err != nil {
			return err
		}
		if _, err := io.Copy(part, file.Text); err != nil {
			return err
		}
	}
	return form.Close()
}
