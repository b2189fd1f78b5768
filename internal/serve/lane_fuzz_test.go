package serve

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// A proxy in front may read a request as net/http does. The lane must end it at the same byte, or leave it whole.
func FuzzLaneHeader(f *testing.F) {
	for _, fields := range []string{
		"Content-Length: 2", "content-length:2", "Content-Length: 02", "Content-Length: +2", "Content-Length : 2", "Content-Length: 2, 2",
		"Content-Length: 2\r\nContent-Length: 3", "Content-Length: 2\r\n 3", "X: a\r\n Content-Length: 2", "X: a\nContent-Length: 2", "X: a\rContent-Length: 2",
		"Content-Length: 2\n\nX: a", "Content-Length: 2\r\nTransfer-Encoding: chunked", "Transfer-Encoding: identity\r\nContent-Length: 2",
		"Content-Length: 2\r\nConnection: Close", "Content-Length: 2\r\nConnection: te, close", "Content-Length: 2\r\nExpect: 100-continue",
	} {
		f.Add("Host: corbel\r\n" + fields + "\r\n\r\n{}")
	}
	f.Fuzz(func(t *testing.T, rest string) {
		text, l := string(requestLine)+rest, newLane(nil, nil, nil)
		l.in.Reset(strings.NewReader(text))
		_, _ = l.in.Peek(1)
		size, taken := l.takeHeader()
		left := string(testkit.Must(io.ReadAll(l.in)))
		if !taken {
			if left != text {
				t.Fatalf("net/http is left %q of %q", left, text)
			}
			return
		}
		in := bufio.NewReader(strings.NewReader(text))
		request, err := http.ReadRequest(in)
		if err != nil {
			t.Fatalf("took %q, of which net/http says: %v", text, err)
		}
		if request.ContentLength != size || request.TransferEncoding != nil || request.Close || string(testkit.Must(io.ReadAll(in))) != left {
			t.Fatalf("took %q with a body of %d bytes, and net/http reads %+v", text, size, request)
		}
	})
}
