package serve

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/cluster/mesh"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/svid"
)

const (
	// A check or an inspection goes to forwardPath, and any other request to
	// queryPath, which a node of a release without such requests does not have.
	forwardPath    = "check"
	queryPath      = "query"
	pathHeader     = "X-Corbel-Path"
	callerHeader   = "X-Corbel-Caller"
	inspectHeader  = "X-Corbel-Inspect"
	forwardTimeout = 3 * time.Second
)

// forward implements check.Config.Forward. The other node answers as it would
// answer the original caller, by that caller's record.
func (s *Server) forward(ctx context.Context, caller svid.Peer, path string, minVersion iam.Version, body []byte) (string, check.Reply) {
	history := s.Node.Status().History.ID
	index, _ := minVersion.RaftIndex(history) // a foreign one has been refused
	hellos, _ := s.Mesh.Survey()              // none has it, then
	i := slices.IndexFunc(hellos, func(h mesh.Hello) bool {
		return h.History.ID == history && h.Applied >= index && h.AgeMS >= 0 && h.AgeMS < s.MaxStaleness.Milliseconds()
	})
	if i < 0 {
		return "", check.Reply{}
	}
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	header := http.Header{callerHeader: {caller.ID.String()}, inspectHeader: {strconv.FormatBool(path == check.InspectPath)}}
	to := forwardPath
	if path != check.CheckPath && path != check.InspectPath {
		to, header[pathHeader] = queryPath, []string{path}
	}
	reply, err := s.Client.Do(ctx, http.MethodPost, hellos[i].Address, s.Mesh.Path(to), header, body, hellos[i].Voter)
	if err != nil {
		return "", check.Reply{}
	}
	defer reply.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(reply.Body, 2*check.MaxReplyBytes))
	// Only what the check API itself said is passed on, and nothing that is true of that node alone.
	if err != nil || reply.Header.Get(callerHeader) == "" || reply.StatusCode >= http.StatusTooManyRequests {
		return "", check.Reply{}
	}
	return reply.Peer.ID.String(), check.Reply{Status: reply.StatusCode, ContentType: reply.Header.Get("Content-Type"), Body: answer}
}

// serveForwarded takes a node's word for who the caller is. That gives a node
// nothing, since it holds the whole state itself.
func (s *Server) serveForwarded(c *route.Call) error {
	id, err := spiffeid.FromString(c.R.Header.Get(callerHeader))
	if err != nil {
		return problem.New(problem.BadRequest, "a forwarded check names its caller")
	}
	path := c.R.Header.Get(pathHeader)
	switch {
	case path == "" && c.R.Header.Get(inspectHeader) == "true":
		path = check.InspectPath
	case path == "":
		path = check.CheckPath
	case !s.checks.Offers(path):
		return problem.New(problem.NotFound, "this node has no such route")
	}
	c.W.Header().Set(callerHeader, id.String())
	s.checks.ServeFor(c.W, c.R, &svid.Peer{ID: id, Role: svid.RoleOf(id)}, path)
	return nil
}
