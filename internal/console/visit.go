package console

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// visit is one request.
type visit struct {
	*Console
	*route.Call
	ctx context.Context

	// By is nil until the visitor is known to have signed in.
	By      *tenant.Principal
	session *session

	// Problem is why the form that was sent was refused.
	Problem *problem.Problem
	// Secret is a key or a link that was just made, and is shown this once.
	Secret string
	// CheckedSpec and CheckedFile are the outcome of a dry run.
	CheckedSpec *eval.Validation
	CheckedFile *eval.Imported
	redirected  bool
}

// admit finds who the visitor is, in the workspace that the address names.
func (v *visit) admit() (err error) {
	if v.session, err = v.resume(); err != nil {
		return err
	}
	named := v.R.PathValue("workspace")
	by, err := v.Tenants.Resume(v.ctx, v.session.Sitting, cmp.Or(named, v.cookie(workspaceCookie)), route.Address(v.R))
	if err != nil {
		return err
	}
	// The API falls back on another workspace, but a page never does.
	if v.By = by; named != "" && named != by.WorkspaceID() {
		return errNoPage
	}
	if by.Stale = false; named != "" && named != v.cookie(workspaceCookie) && v.R.Header.Get("Sec-Fetch-Mode") == "navigate" {
		v.setCookie(workspaceCookie, named, 365*24*time.Hour)
	}
	return nil
}

// maxFormBytes bounds a form with no file of cases.
const maxFormBytes = 4 << 20

var errForged = problem.New(problem.NotPermitted, "this form is from another site, or from before you signed in again, so nothing was changed: go back, reload the page, and send it again")

// readForm reads a form, if it is one that the console drew for this session.
func (v *visit) readForm() (release func(), err error) {
	limit := int64(maxFormBytes)
	if strings.HasSuffix(v.R.Pattern, uploadPath) {
		limit = tenantapi.MaxUploadBytes
	}
	if release, err = v.Uploads.Admit(v.Call, v.By, limit); err != nil {
		return release, err
	}
	if err = v.R.ParseForm(); err == nil {
		// With room for the largest, no file goes to the disk.
		err = v.R.ParseMultipartForm(tenantapi.MaxUploadBytes)
	}
	if err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return release, route.BodyError(err)
	}
	if subtle.ConstantTimeCompare([]byte(v.R.PostFormValue("csrf")), []byte(v.CSRF())) != 1 {
		return release, errForged
	}
	v.TakeTime()
	return release, nil
}

// CSRF is the token that each form carries.
func (v *visit) CSRF() string { return v.session.CSRF }

// Field returns what was typed in a field. A form that was posted takes nothing
// from the address, or a link could change what its buttons do.
func (v *visit) Field(name string) string {
	if v.R.Method == http.MethodPost {
		return typed(v.R.PostFormValue(name))
	}
	return v.Asked(name)
}

// Asked returns a parameter of the address.
func (v *visit) Asked(name string) string { return typed(v.R.URL.Query().Get(name)) }

func typed(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\r\n", "\n"), "\uFFFD")
}

// Kept is Field for a form that comes back refused, and else a default.
func (v *visit) Kept(name, otherwise string) string {
	if v.Problem != nil && v.R.PostForm.Has(name) {
		return v.Field(name)
	}
	return otherwise
}

// words returns the entries of a field that is a list.
func (v *visit) words(name string) []string {
	return append([]string{}, strings.FieldsFunc(v.Field(name), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
}

// number returns a field's value; zero if it is blank.
func (v *visit) number(name, label string) (int, error) {
	n, err := strconv.Atoi(cmp.Or(strings.TrimSpace(v.Field(name)), "0"))
	if err != nil || n == 0 && v.Field(name) != "" {
		return 0, problem.New(problem.BadRequest, label+" must be a whole number above zero")
	}
	return n, nil
}

// file returns the name and the bytes of a file that was chosen, or nothing.
func (v *visit) file(field string) (name string, data []byte, _ error) {
	file, header, err := v.R.FormFile(field)
	if err != nil {
		return "", nil, nil //nolint:nilerr // the form has been read, so it has no such file
	}
	defer file.Close()
	data, err = io.ReadAll(file)
	return header.Filename, data, err
}

// pageSize is how many rows a list shows.
const pageSize = 50

func (v *visit) paging() route.Paging {
	return route.Paging{Limit: pageSize, Cursor: v.Asked("cursor")}
}

// Link returns the address of a page, from the parts of its path.
func (v *visit) Link(parts ...string) string {
	escaped := make([]string, len(parts))
	for i, part := range parts {
		escaped[i] = url.PathEscape(part)
	}
	return v.base + "/" + strings.Join(escaped, "/")
}

// In is Link for a page of the active workspace.
func (v *visit) In(parts ...string) string {
	return v.Link(append([]string{"w", v.By.WorkspaceID()}, parts...)...)
}

// With returns the query of this page with one parameter changed, from the start of its list.
func (v *visit) With(name, value string) string {
	query := v.R.URL.Query()
	for _, gone := range []string{"cursor", "done", name} {
		query.Del(gone)
	}
	if value != "" {
		query.Set(name, value)
	}
	return "?" + query.Encode()
}

func (v *visit) redirect(address string) error {
	v.redirected = true
	http.Redirect(v.W, v.R, address, http.StatusSeeOther)
	return nil
}

// finish goes to a page that says what was done, unless that failed.
func (v *visit) finish(err error, address, done string) error {
	if err != nil {
		return err
	}
	return v.redirect(address + "?done=" + done)
}

// forward goes to another page, which says what this one would have said was done.
func (v *visit) forward(address string) error {
	if v.Notice() == "" {
		return v.redirect(address)
	}
	return v.finish(nil, address, v.Asked("done"))
}

// notices is what a page can say was done. The address gives only the key, so a link cannot put words there.
var notices = map[string]string{
	"saved": "Saved.", "deleted": "Deleted.", "removed": "The member was removed, with their keys and invites.",
	"revoked": "Revoked.", "joined": "You have joined.", "created": "Your workspace is ready.", "left": "You have left the workspace.",
	"registered": "Registered.", "cancelled": "Cancelled.", "signed-out": "You have signed out.",
}

// Notice returns what was just done, or "".
func (v *visit) Notice() string { return notices[v.Asked("done")] }

// Can reports whether the visitor may call an operation of the tenant API, by its name.
func (v *visit) Can(name string) (bool, error) {
	i := slices.IndexFunc(tenantapi.Operations, func(o *tenantapi.Operation) bool { return o.Name == name })
	if i < 0 {
		return false, errors.New("a page asks about the unknown operation " + name)
	}
	return v.may(tenantapi.Operations[i]), nil
}

func (v *visit) may(o *tenantapi.Operation) bool { return v.Offers(o) && v.Tenants.May(v.By, o.Needs) }

// require refuses a page whose only use is an operation that the visitor may not call.
func (v *visit) require(o *tenantapi.Operation) error {
	return v.Tenants.Authorize(v.By, o.Needs, false)
}

// fail shows an error, or sends someone who has not signed in to do so.
func (v *visit) fail(err error) error {
	p := problem.From(err, v.Log)
	if p.Code == problem.Unauthenticated && v.session == nil || errors.Is(err, authority.ErrEnded) {
		next := ""
		if v.R.Method == http.MethodGet {
			next = "?next=" + url.QueryEscape(strings.TrimPrefix(v.R.URL.RequestURI(), root))
		}
		if err := v.end(); err != nil {
			return err
		}
		return v.redirect(v.Link("login") + next)
	}
	v.Problem = p
	return render(v, "error", p)
}
