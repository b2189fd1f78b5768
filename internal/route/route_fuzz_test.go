package route

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// Any key comes back from the link to the next page, and any cursor gives text that SQL can take, or a refusal.
func FuzzCursor(f *testing.F) {
	f.Add("user/milo", "/a>b?x=1&cursor=old")
	f.Add("AA", "/")
	f.Fuzz(func(t *testing.T, key, target string) {
		if page, err := (Paging{Cursor: key}).Page(); err == nil && (!utf8.ValidString(page.After) || strings.Contains(page.After, "\x00")) {
			t.Errorf("%q is after %q", key, page.After)
		}
		u, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		link := NextLink(*u, key)
		if page, err := PageAt(NextCursor(http.Header{"Link": {link}}), 1); err != nil || page.After != key {
			t.Errorf("%s leads after %q, not %q: %v", link, page.After, key, err)
		}
	})
}

// A form that is taken has no blank value, and none but a list's twice. A refusal quotes no value.
func FuzzForm(f *testing.F) {
	f.Add("&a=1&list=2&list=3&blank=")
	f.Add("%zz&a=&a=1&b=%zz;")
	f.Fuzz(func(t *testing.T, body string) {
		const secret = "a-token-of-someone"
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader("token="+secret+body))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		form, err := (&Call{W: httptest.NewRecorder(), R: r}).Form("list")
		if err != nil && strings.Contains(err.Error(), secret) {
			t.Errorf("the refusal is %v", err)
		}
		for name, values := range form {
			if slices.Contains(values, "") || len(values) > 1 && name != "list" {
				t.Errorf("%q is %q", name, values)
			}
		}
	})
}
