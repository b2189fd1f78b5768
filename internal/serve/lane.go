package serve

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/svid"
)

// lane answers checks on one HTTP/1.1 connection. For each request net/http
// starts a goroutine, moves four timers and makes some twenty allocations,
// which together cost more than the decision; the lane does none of that.
//
// It takes only the plainest form: a keep-alive POST to the check path, with a
// Content-Length and a header that came in one piece. It consumes nothing of any
// other request, so net/http reads that from its first byte, and every unusual
// case of the protocol stays with net/http.
type lane struct {
	conn   *tls.Conn
	client *svid.Connection
	checks *check.Handler
	known  check.Known
	in     *bufio.Reader
	out    []byte

	header     fasthttp.RequestHeader
	headerText bytes.Reader
	headerIn   *bufio.Reader
	body       io.LimitedReader

	// deadline is in nanoseconds since epoch, with the lowest bit set while the
	// lane is between requests.
	deadline atomic.Int64
}

const (
	laneBuffer = 4 << 10
	// tlsRecord is the most that goes out in one record.
	tlsRecord     = 16 << 10
	watchInterval = 250 * time.Millisecond
)

var (
	epoch       = time.Now()
	requestLine = []byte("POST " + check.CheckPath + " HTTP/1.1\r\n")
	endOfHeader = []byte("\r\n\r\n")
)

func newLane(conn *tls.Conn, client *svid.Connection, checks *check.Handler) *lane {
	return &lane{conn: conn, client: client, checks: checks, in: bufio.NewReaderSize(conn, laneBuffer), headerIn: bufio.NewReaderSize(nil, laneBuffer)}
}

func (l *lane) allow(now time.Time, d time.Duration, idle bool) {
	deadline := int64(now.Sub(epoch)+d) &^ 1
	if idle {
		deadline |= 1
	}
	l.deadline.Store(deadline)
}

// serve answers requests until one is not for the lane, and returns the
// connection for net/http; or until the connection ends, and returns nil.
func (l *lane) serve(closing context.Context, log *slog.Logger) net.Conn {
	defer func() {
		if cause := recover(); cause != nil {
			log.Error("a check panicked", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	// A request in flight at shutdown is answered as ever.
	ctx := context.WithoutCancel(closing)
	for open := true; open; {
		if _, err := l.in.Peek(1); err != nil {
			return nil
		}
		now := time.Now()
		l.allow(now, requestTimeout, false)
		size, ok := l.takeHeader()
		if !ok {
			return handedOver{l.conn, l.in}
		}
		l.body = io.LimitedReader{R: l.in, N: size}
		l.checks.Serve(ctx, check.Call{Connection: l.client, Path: check.CheckPath, Body: &l.body, Size: size, Known: &l.known}, func(reply check.Reply) {
			l.allow(now, requestTimeout+replyTimeout, false)
			reply.Close = reply.Close || closing.Err() != nil
			open = l.send(reply) == nil && !reply.Close
		})
		l.allow(now, idleTimeout, true)
	}
	return nil
}

// takeHeader consumes the next request's header, if the request is for the lane.
func (l *lane) takeHeader() (size int64, ok bool) {
	text, _ := l.in.Peek(l.in.Buffered())
	end := bytes.Index(text, endOfHeader) + len(endOfHeader)
	if end < len(endOfHeader) || !bytes.HasPrefix(text, requestLine) {
		return 0, false
	}
	l.headerText.Reset(text[:end])
	l.headerIn.Reset(&l.headerText)
	h := &l.header
	if h.Read(l.headerIn) != nil || l.headerIn.Buffered() > 0 || h.ConnectionClose() || len(h.Peek("Expect")) > 0 ||
		h.ContentLength() <= 0 || h.ContentLength() > check.MaxBodyBytes {
		return 0, false
	}
	_, err := l.in.Discard(end)
	return int64(h.ContentLength()), err == nil
}

func (l *lane) send(reply check.Reply) error {
	out := strconv.AppendInt(append(l.out[:0], "HTTP/1.1 "...), int64(reply.Status), 10)
	out = append(append(append(out, ' '), http.StatusText(reply.Status)...), "\r\nContent-Type: "...)
	out = strconv.AppendInt(append(append(out, reply.ContentType...), "\r\nContent-Length: "...), int64(len(reply.Body)), 10)
	if reply.RetryAfter > 0 {
		out = strconv.AppendInt(append(out, "\r\nRetry-After: "...), int64(reply.RetryAfter), 10)
	}
	if reply.Close {
		out = append(out, "\r\nConnection: close"...)
	}
	out = append(out, endOfHeader...)
	// The header shares a record, and so a system call, with the start of the body.
	first := min(len(reply.Body), tlsRecord-len(out))
	out = append(out, reply.Body[:first]...)
	l.out = out
	if first == len(reply.Body) {
		_, err := l.conn.Write(out)
		return err
	}
	under, _ := l.conn.NetConn().(*corkable)
	return under.corked(func() error {
		_, err := l.conn.Write(out)
		if err == nil {
			_, err = l.conn.Write(reply.Body[first:])
		}
		return err
	})
}

// handedOver is a connection with what the lane has read ahead.
type handedOver struct {
	*tls.Conn
	in *bufio.Reader
}

func (h handedOver) Read(p []byte) (int, error) { return h.in.Read(p) }

// lanes is the set of a listener's open lanes.
type lanes struct{ sync.Map }

// watch ends the lanes that are overdue and, once closing is done, those that
// are idle or outlast the drain. One watcher for all is what spares each request its timers.
func (ls *lanes) watch(ctx, closing context.Context) {
	ticks, closed := time.Tick(watchInterval), closing.Done()
	var closedAt time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-closed:
			closed, closedAt = nil, time.Now()
		case <-ticks:
		}
		for key := range ls.Range {
			l, _ := key.(*lane)
			if deadline := l.deadline.Load(); deadline < int64(time.Since(epoch)) || closed == nil && (deadline&1 != 0 || time.Since(closedAt) > drainTimeout) {
				_ = l.conn.SetDeadline(epoch) // fails only if it is closed already
			}
		}
	}
}
