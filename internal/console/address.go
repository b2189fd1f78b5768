package console

import (
	"net/http"
	"net/url"
	"strings"
)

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
