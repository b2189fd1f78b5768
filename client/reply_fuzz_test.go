package client

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Whatever comes back, it is decisions or a refusal. It is decisions only if net/http would not read another reply there.
func FuzzReply(f *testing.F) {
	sized := fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(goodAnswer), goodAnswer)
	f.Add("HTTP/1.1 200 OK\r\n" + sized)
	f.Add("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n" + sized)
	f.Add(fmt.Sprintf("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(goodAnswer), goodAnswer))
	f.Add("HTTP/1.1 429 Too Many Requests\r\nRetry-After: 4000000000\r\nContent-Length: 15\r\n\r\n" + `{"code":"shed"}`)
	f.Fuzz(func(t *testing.T, text string) {
		var c conn
		if c.reply.ReadLimitBody(bufio.NewReader(strings.NewReader(text)), 1<<16) != nil {
			return
		}
		decisions, refusal := c.reader.readReply(c.reply.StatusCode(), c.reply.Header.Peek("Retry-After"), c.reply.Body(), asked)
		if refusal != nil {
			if decisions != nil || refusal.Code == "" || refusal.RetryAfter < 0 || refusal.RetryAfter > maxRetryAfter {
				t.Fatalf("got %+v with %+v", decisions, refusal)
			}
			return
		}
		reply, err := http.ReadResponse(bufio.NewReader(strings.NewReader(text)), nil)
		if err != nil {
			return
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		if err == nil && reply.StatusCode >= http.StatusOK && (reply.StatusCode != http.StatusOK || !bytes.Equal(body, c.reply.Body())) {
			t.Fatalf("got decisions, where net/http reads %d %q", reply.StatusCode, body)
		}
	})
}
