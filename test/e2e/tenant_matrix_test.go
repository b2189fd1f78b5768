package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/tenant"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// matrixRow says who may call an operation. It is written from the requirements,
// and takes nothing from the operation's declaration.
type matrixRow struct {
	// least is the least role in the active workspace; none if no workspace is needed.
	least iam.WorkspaceRole
	// action is what a key's pattern must match, after "corbel:".
	action string
	// only is any further rule.
	only func(matrixCaller) bool
	// operator means that the internal token opens it, and nothing else does.
	operator bool
	// writes means that a selection which is not a membership refuses it.
	writes bool
	// status is that of success, if it is not 200.
	status int
	// request returns a valid request of by's, and makes in w whatever that names.
	request func(w *matrixWorld, by visitor) string
	// names means that the request names something of w's, which to any other workspace is a 404.
	names bool
	// spends means that a success leaves the world unfit for the next call.
	spends bool
	// late means that a caller who is let through may find the work finished, and get a conflict.
	late bool
}

// fixed is a request that names nothing.
func fixed(request string) func(*matrixWorld, visitor) string {
	return func(*matrixWorld, visitor) string { return request }
}

func freshID() string { return strings.ToLower(rand.Text()[:12]) }

// matrixCaller is a credential, and what should follow from it.
type matrixCaller struct {
	visitor
	name string
	// role is its subject's in the world's workspace.
	role iam.WorkspaceRole
	// scope is its key's one scope, if any.
	scope string
	// signedIn means a person who uses no key, and restricted a JWT from a key.
	signedIn, restricted, owner bool
}

func (c matrixCaller) whole() bool { return c.scope == "" && !c.restricted }

// matrixPattern is the scope of the keys that have a pattern.
const matrixPattern = "corbel:members:*"

var namedScopes = map[string]iam.WorkspaceRole{"": iam.Admin, "read": iam.Viewer, "write": iam.Member, "admin": iam.Admin}

func (c matrixCaller) inScope(row matrixRow) bool {
	if c.scope == matrixPattern {
		return strings.HasPrefix(row.action, "members:")
	}
	return namedScopes[c.scope].Covers(row.least) && (c.scope != "read" || !row.writes)
}

// expected returns the refusal that a row gives the caller, or "".
func (c matrixCaller) expected(row matrixRow, stale, foreignID bool) problem.Code {
	isOperator := c.header.Get(tenantapi.InternalHeader) != ""
	switch {
	case row.operator && isOperator:
		return ""
	case row.operator:
		return problem.NotPermitted
	case c.bearer == "":
		return problem.Unauthenticated
	case row.least != "" && c.role == "":
		return problem.NoWorkspace
	case row.least != "" && row.writes && stale:
		return problem.StaleWorkspace
	case row.least != "" && (!c.role.Covers(row.least) || !c.inScope(row)), row.only != nil && !row.only(c):
		return problem.NotPermitted
	case foreignID:
		return problem.NotFound
	}
	return ""
}

// matrixWorld is a workspace with a caller of every kind.
type matrixWorld struct {
	saas
	id      string
	owner   visitor
	callers []matrixCaller
	stocked matrixStock
}

func newMatrixWorld(s saas) *matrixWorld {
	w := &matrixWorld{saas: s, id: freshID()}
	w.owner = s.person(w.id + "-owner").founds(w.id)
	people := []matrixCaller{{visitor: w.owner, name: "the owner", role: iam.Admin, signedIn: true, owner: true}}
	for _, role := range iam.WorkspaceRoles {
		people = append(people, matrixCaller{visitor: w.newMember(role), name: "a " + string(role), role: role, signedIn: true})
	}
	addKeys := func(maker matrixCaller, kind string) {
		for _, scope := range []string{"", "read", "write", "admin", matrixPattern} {
			terms := fmt.Sprintf(`{"kind":%q}`, kind)
			if scope != "" {
				terms = plus(terms, "scopes", fmt.Sprintf("[%q]", scope))
			}
			name := fmt.Sprintf("a %s key of %s, with the scope %q", kind, maker.name, scope)
			w.callers = append(w.callers, matrixCaller{visitor: maker.key(terms), name: name, role: maker.role, scope: scope, owner: maker.owner && kind == tenant.PersonalKey})
		}
	}
	for _, person := range people {
		w.callers = append(w.callers, person)
		addKeys(person, tenant.PersonalKey)
	}
	addKeys(people[0], tenant.WorkspaceKey)
	w.callers = append(w.callers,
		matrixCaller{visitor: w.owner.key("").exchanged(), name: "a JWT from the owner's key", role: iam.Admin, restricted: true, owner: true},
		matrixCaller{visitor: s.person(freshID()), name: "a person with no workspace", signedIn: true},
		matrixCaller{visitor: s.anonymous(), name: "nobody"},
		matrixCaller{visitor: s.asOperator(), name: "the operator"},
	)
	return w
}

func (w *matrixWorld) newMember(role iam.WorkspaceRole) visitor {
	return w.owner.admits(w.person(w.id+"-"+freshID()), role)
}

// matrixOutcome is how a call ended, by either transport.
type matrixOutcome struct {
	refusal         problem.Code
	workspace, body string
}

// noSuchTool is the outcome of calling a tool that MCP does not have.
const noSuchTool problem.Code = "no such tool"

func overHTTP(by visitor, o *tenantapi.Operation, row matrixRow, workspace, request string) matrixOutcome {
	target, body, err := o.HTTPRequest(o.Path, jsontext.Value(request), nil)
	testkit.OK(by.t, err)
	r := by.in(workspace).send(o.Method+" "+target, string(body))
	if r.refusal() == "" {
		same(by.t, o.Name+"'s status", r.status, cmp.Or(row.status, http.StatusOK))
	}
	return matrixOutcome{r.refusal(), r.header.Get(tenantapi.WorkspaceHeader), r.body}
}

func overMCP(by visitor, o *tenantapi.Operation, _ matrixRow, workspace, request string) matrixOutcome {
	if by.header = by.header.Clone(); o.Selects() {
		by.header.Del(tenantapi.WorkspaceHeader)
		arguments := parse[map[string]jsontext.Value](request)
		arguments["workspace"] = testkit.JSON(workspace)
		request = string(testkit.JSON(arguments))
	}
	r := by.rpc("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, o.Name, request))
	if r.header.Get("Content-Type") == problem.ContentType {
		return matrixOutcome{refusal: r.refusal(), body: r.body}
	}
	result := parse[struct {
		Result *struct {
			IsError bool           `json:"isError"`
			Content jsontext.Value `json:"structuredContent"`
			Meta    struct {
				Workspace string `json:"corbel/workspace"`
			} `json:"_meta"`
		} `json:"result"`
	}](r.body).Result
	if result == nil {
		contains(by.t, r.body, "unknown tool")
		return matrixOutcome{refusal: noSuchTool}
	}
	out := matrixOutcome{workspace: result.Meta.Workspace, body: r.body}
	if result.IsError {
		out.refusal = parse[problem.Problem](string(result.Content)).Code
	}
	return out
}

// rpc sends one MCP request.
func (v visitor) rpc(method, params string) reply {
	v.t.Helper()
	return v.with("Content-Type", "application/json").with("Accept", "application/json, text/event-stream").
		send("POST /mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params))
}

func TestEveryOperationHasARowInTheMatrix(t *testing.T) {
	t.Parallel()
	for _, o := range tenantapi.Operations {
		row, found := matrixRows[o.Name]
		switch {
		case !found:
			t.Errorf("%s has no row in matrixRows", o.Name)
		case strings.Contains(o.Path, "{") && o.Method != http.MethodPut && !row.operator && !row.names: // a PUT makes what it names
			t.Errorf("%s has an id in its path, and its row tries no foreign one", o.Name)
		case row.least != "" && o.Needs.String() != "corbel:"+row.action:
			t.Errorf("%s needs %s, and its row says %s", o.Name, o.Needs, row.action)
		}
	}
	for name := range matrixRows {
		if !slices.ContainsFunc(tenantapi.Operations, func(o *tenantapi.Operation) bool { return o.Name == name }) {
			t.Errorf("the row %s is of no operation", name)
		}
	}
}

func TestTheAccessMatrix(t *testing.T) {
	t.Parallel()
	for transport, call := range map[string]func(visitor, *tenantapi.Operation, matrixRow, string, string) matrixOutcome{"HTTP": overHTTP, "MCP": overMCP} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			s := serveTenants(t)
			own, foreign := newMatrixWorld(s), newMatrixWorld(s)
			for _, o := range tenantapi.Operations {
				row := matrixRows[o.Name]
				if row.request == nil {
					row.request = fixed("{}")
				}
				// The other workspace has one of whatever the operation names or lists.
				theirs := row.request(foreign, foreign.owner)
				for i := range own.callers {
					c := own.callers[i]
					try := func(where, selected, request string, want problem.Code) bool {
						if transport == "MCP" && row.operator {
							want = map[bool]problem.Code{true: problem.Unauthenticated, false: noSuchTool}[c.bearer == ""]
						}
						got := call(c.visitor, o, row, selected, request)
						if got.refusal != want && (want != "" || !row.late || got.refusal != problem.Conflict) {
							t.Errorf("%s by %s, %s: got %q, want %q: %.300s", o.Name, c.name, where, got.refusal, want, got.body)
						}
						if c.role != "" && !row.operator && got.workspace != own.id {
							t.Errorf("%s by %s, %s: the reply names the workspace %q", o.Name, c.name, where, got.workspace)
						}
						// A refusal may quote the request.
						if !row.operator && (got.refusal == "" || !strings.Contains(request, foreign.id)) {
							lacks(t, fmt.Sprintf("%s by %s, %s,", o.Name, c.name, where), got.body, foreign.id, foreign.owner.subject)
						}
						return got.refusal == ""
					}
					// Only a caller who gets as far as the operation needs a request of its own.
					request, want := theirs, c.expected(row, false, false)
					if want == "" {
						request = row.request(own, c.visitor)
					}
					if row.names {
						try("with a foreign id", own.id, theirs, c.expected(row, false, true))
					}
					if o.Selects() {
						try("selecting a foreign workspace", foreign.id, request, c.expected(row, true, row.names && want != ""))
					}
					switch done := try("at home", own.id, request, want); {
					case done && row.spends:
						own = newMatrixWorld(s)
					case done && c.role == "" && c.signedIn:
						own.callers[i].visitor = s.person(freshID()) // that one may have a workspace now
					}
				}
			}
			foreign.owner.is(foreign.id + " admin")
		})
	}
}
