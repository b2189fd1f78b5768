package route

import (
	"io"
	"mime"
	"time"
)

// Download is a reply that is a CSV file.
type Download struct {
	Name  string
	Write func(io.Writer) error
}

// DownloadType is the media type of a Download.
const DownloadType = "text/csv"

// Send sends a file. If that fails part of the way, it breaks the connection.
func (c *Call) Send(file Download) {
	c.W.Header().Set("Content-Type", DownloadType+"; charset=utf-8")
	c.W.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": file.Name}))
	c.W.Header().Set("X-Content-Type-Options", "nosniff")
	if file.Write(c.Stream(30*time.Second)) != nil {
		Abort()
	}
}
