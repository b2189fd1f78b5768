package svid

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"

	"github.com/corbel-iam/corbel/internal/problem"
)

// dialTimeout bounds connecting, and again the handshake.
const dialTimeout = 3 * time.Second

// Client calls nodes at their internal addresses.
type Client struct {
	*Identity
	transport *http.Transport
}

// NewClient returns a client that presents identity.
func NewClient(identity *Identity) *Client {
	return &Client{identity, &http.Transport{
		TLSClientConfig: identity.ClientTLS(), TLSHandshakeTimeout: dialTimeout, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute,
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
	}}
}

// Only makes a new client refuse to talk to any server but one.
func (c *Client) Only(spiffeID string) *Client {
	c.transport.TLSClientConfig = tlsconfig.MTLSClientConfig(c, c, tlsconfig.AdaptMatcher(func(id spiffeid.ID) error {
		if id.String() != spiffeID {
			return fmt.Errorf("%s is not %s", id, spiffeID)
		}
		return nil
	}))
	return c
}

// Close drops the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Reply is a node's reply, whatever its status. The caller must close its body.
type Reply struct {
	*http.Response
	Server *Connection
	Peer   Peer
}

// Do sends a request. With voterOnly, a reply from any other node is an error.
func (c *Client) Do(ctx context.Context, method, address, path string, header http.Header, body []byte, voterOnly bool) (Reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+address+path, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	if header != nil {
		req.Header = header
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return Reply{}, fmt.Errorf("%s: %w", address, err)
	}
	reply := Reply{Response: resp, Server: c.Accept(*resp.TLS, false)}
	if reply.Peer, err = reply.Server.Peer(time.Now()); err == nil && voterOnly && reply.Peer.Role != Voter {
		err = fmt.Errorf("%s is not a voter", address)
	}
	if err != nil {
		_ = resp.Body.Close()
		c.Close()                                                  // a connection may have outlived the server's SVID
		return Reply{}, fmt.Errorf("%s: %s", address, err.Error()) // it is no refusal of the server's
	}
	return reply, nil
}

// maxReplyBytes bounds the JSON that a node sends.
const maxReplyBytes = 4 << 20

// Call posts JSON to a voter and reads JSON. A refusal is a *problem.Problem.
func (c *Client) Call[Out, In any](ctx context.Context, address, path string, in In) (out Out, _ error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	reply, err := c.Do(ctx, http.MethodPost, address, path, nil, body, true)
	if err != nil {
		return out, err
	}
	return reply.Decode[Out]()
}

// Decode reads and closes a reply of JSON.
func (reply Reply) Decode[Out any]() (out Out, _ error) {
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return out, problem.Read(reply.Response)
	}
	err := json.UnmarshalRead(io.LimitReader(reply.Body, maxReplyBytes), &out)
	return out, err
}
