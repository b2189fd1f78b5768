package client

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// connLifetime is how soon a connection in use follows a new SVID, bundle or
	// DNS record. It is also well inside the time for which a node keeps an idle one.
	connLifetime = time.Minute
	// keptBuffer is the most that a connection holds on to after a large batch.
	keptBuffer = 256 << 10
)

var errNotHTTP = errors.New("the reply is cut short, too long or not HTTP")

// conn is an HTTP/1.1 connection to a node, for one request at a time.
//
// It works on the caller's goroutine, where net/http's client would pass each
// request through two more. fasthttp's client does the same, but heeds no context.
type conn struct {
	tls     *tls.Conn
	in      *bufio.Reader
	head    string // of every request, up to the length of its body
	out     []byte
	reply   fasthttp.Response
	reader  answerReader
	retires time.Time
	// interrupt is close, bound once and not for each request.
	interrupt func()
	// spent marks a connection that must not carry another request.
	spent bool
}

func dial(ctx context.Context, address string, source Source, deadline time.Time) (*conn, error) {
	config, err := tlsFor(source)
	if err != nil {
		return nil, err
	}
	dialed, err := (&tls.Dialer{NetDialer: &net.Dialer{Deadline: deadline}, Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	secure, _ := dialed.(*tls.Conn)
	nodeExpires := secure.ConnectionState().PeerCertificates[0].NotAfter
	c := &conn{
		tls: secure, in: bufio.NewReader(secure), retires: time.Now().Add(min(connLifetime, time.Until(nodeExpires))),
		head: "POST " + checkPath + " HTTP/1.1\r\nHost: " + address + "\r\nContent-Type: application/json\r\nContent-Length: ",
	}
	c.interrupt = c.close
	return c, nil
}

// close sends no farewell, which a hung node could make it wait for.
func (c *conn) close() { _ = c.tls.NetConn().Close() }

// ask sends the body that holds questions, and reads their decisions.
func (c *conn) ask(ctx context.Context, body []byte, questions []Question, deadline time.Time) ([]Decision, *Refusal) {
	stop := context.AfterFunc(ctx, c.interrupt)
	err := c.roundTrip(body, deadline)
	interrupted := !stop()
	if c.spent = true; err != nil {
		return nil, failure(Unreachable, err)
	}
	decisions, refusal := c.reader.readReply(c.reply.StatusCode(), c.reply.Header.Peek("Retry-After"), c.reply.Body(), questions)
	// After a bad reply, or bytes beyond it, the next could belong to another request.
	c.spent = interrupted || c.reply.ConnectionClose() || c.in.Buffered() > 0 || refusal != nil && refusal.Code == BadReply
	if c.reply.ReleaseBody(keptBuffer); cap(c.out) > keptBuffer {
		c.out = nil
	}
	return decisions, refusal
}

func (c *conn) roundTrip(body []byte, deadline time.Time) error {
	if err := c.tls.SetDeadline(deadline); err != nil {
		return err
	}
	c.out = strconv.AppendInt(append(c.out[:0], c.head...), int64(len(body)), 10)
	c.out = append(append(c.out, "\r\n\r\n"...), body...)
	if _, err := c.tls.Write(c.out); err != nil {
		return err
	}
	// fasthttp would report a node's TLS alert as a plain EOF, and its own errors quote the reply.
	if _, err := c.in.Peek(1); err != nil {
		return err
	}
	switch err := c.reply.ReadLimitBody(c.in, maxReplyBytes); {
	case err == nil:
		return nil
	case time.Now().Before(deadline):
		return errNotHTTP
	}
	return os.ErrDeadlineExceeded
}
