// Package api is the operator API over HTTP. It parses and replies; package
// operator authorizes and acts.
package api

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/pprof"

	"github.com/go-json-experiment/json"

	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Routes that the command line calls too.
const (
	ApplyPath  = "/v4/apply"
	ExportPath = "/v4/export"
	SVIDsPath  = "/v4/svids"
	NodePath   = "/v4/node"
	IndexPath  = "/v4/node/index"
)

// VersionHeader carries, as JSON, the version that a reply was read or written at.
const VersionHeader = "X-Corbel-Version"

// call is one authenticated request.
type call struct {
	*operator.Service
	w  http.ResponseWriter
	r  *http.Request
	by svid.Peer
}

// Register adds the operator API to mux.
func Register(mux *http.ServeMux, service *operator.Service, log *slog.Logger) {
	route := func(pattern string, handle func(*call) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			by, err := svid.PeerOf(w, r)
			if err == nil {
				err = handle(&call{service, w, r, by})
			}
			if err != nil && r.Context().Err() == nil {
				problem.From(err, log).Write(w)
			} else if err != nil {
				panic(http.ErrAbortHandler) // returning would send a 200
			}
		})
	}
	route("POST "+ApplyPath, (*call).apply)
	route("GET "+ExportPath, (*call).export)
	route("POST "+SVIDsPath, (*call).issueSVID)
	route("GET "+NodePath, (*call).status)
	route("PUT "+IndexPath, (*call).setIndex)
	route("GET /debug/pprof/{name}", (*call).profile)
	for _, c := range collections {
		c.register(route)
	}
}

// bodyError explains a failure to read the body.
func bodyError(err error) error {
	if limit, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return problem.Newf(problem.TooLarge, "the body is over the limit of %d bytes", limit.Limit)
	}
	return problem.Newf(problem.BadRequest, "the body cannot be read: %v", err)
}

// body reads a body that holds one object.
func (c *call) body() ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, apply.MaxRecordBytes))
	if err != nil {
		return nil, bodyError(err)
	}
	return body, nil
}

func decode[T any](c *call) (value T, _ error) {
	body, err := c.body()
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(body, &value, json.RejectUnknownMembers(true)); err != nil {
		return value, problem.New(problem.BadRequest, iam.ExplainJSON(err).Error())
	}
	return value, nil
}

func reply[T any](c *call, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	c.extendWrite()
	c.w.Header().Set("Content-Type", "application/json")
	_, _ = c.w.Write(append(body, '\n')) // fails only if the client has gone
	return nil
}

func (c *call) setVersion(version iam.Version) {
	encoded, _ := json.Marshal(version) // a Version always encodes
	c.w.Header().Set(VersionHeader, string(encoded))
}

func (c *call) issueSVID() error {
	request, err := decode[operator.SVIDRequest](c)
	if err != nil {
		return err
	}
	issued, err := c.IssueSVID(c.r.Context(), c.by, request)
	if err != nil {
		return err
	}
	return reply(c, issued)
}

func (c *call) status() error {
	status, err := c.Status(c.by)
	if err != nil {
		return err
	}
	return reply(c, status)
}

func (c *call) setIndex() error {
	setting, err := decode[operator.IndexSetting](c)
	if err != nil {
		return err
	}
	if setting.Enabled == nil {
		return problem.New(problem.BadRequest, `send {"enabled":true} or {"enabled":false}`)
	}
	c.clearWriteDeadline()
	if err := c.SetIndex(c.by, *setting.Enabled); err != nil {
		return err
	}
	return reply(c, setting)
}

func (c *call) profile() error {
	if err := c.Permit(c.by, iam.OpNodeManage); err != nil {
		return err
	}
	switch name := c.r.PathValue("name"); name {
	case "profile":
		pprof.Profile(c.w, c.r)
	case "trace":
		pprof.Trace(c.w, c.r)
	default:
		pprof.Handler(name).ServeHTTP(c.w, c.r)
	}
	return nil
}
