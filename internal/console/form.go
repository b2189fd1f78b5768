package console

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
)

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
