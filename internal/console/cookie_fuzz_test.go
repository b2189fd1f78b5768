package console

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// A browser that is sent on after signing in stays below the console's root.
func FuzzNext(f *testing.F) {
	for _, next := range []string{"/members?page=2", "//other.example", `/\other.example`, "/../x", "/%2e%2e/x", "https://other.example/", "/a%2f..%2f..%2fb", "/a#b"} {
		f.Add(next)
	}
	f.Fuzz(func(t *testing.T, next string) {
		to, err := url.Parse(root + within(next))
		if err != nil {
			return
		}
		if to.Host != "" || !strings.HasPrefix(path.Clean(to.Path)+"/", root+"/") || strings.Contains(to.Path, `\`) {
			t.Errorf("%q leads to %s", next, to)
		}
	})
}

// A cookie opens a ticket only if it is that ticket's secret, and names no place outside its folder.
func FuzzTicket(f *testing.F) {
	secret := secrets.NewID() + strings.Repeat("a", 26)
	f.Add(secret, secret)
	f.Add(secret, secret[:secrets.IDLength]+strings.Repeat("b", 26))
	f.Add(secret, "../"+secret)
	f.Fuzz(func(t *testing.T, secret, cookie string) {
		sealed := testkit.JSON(ticket[int]{ticketFormat, secrets.Hash(secret), 1})
		if opened := open[int](sealed, cookie) != nil; opened != (cookie == secret) {
			t.Errorf("%q opens the ticket of %q: %t", cookie, secret, opened)
		}
		if place, ok := sessions.place(nil, cookie); ok && path.Dir(path.Clean(place.Prefix))+"/" != sessions.folder {
			t.Errorf("%q is at %q", cookie, place.Prefix)
		}
	})
}
