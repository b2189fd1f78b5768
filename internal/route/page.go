package route

import (
	"encoding/base64"
	"iter"
	"net/url"
	"strconv"

	"github.com/corbel-iam/corbel/internal/problem"
)

// The size of a page.
const (
	DefaultPage = 100
	MaxPage     = 1000
)

// Page asks for the items of a listing that follow the one with a key.
type Page struct {
	After string
	Limit int
}

// ErrCursor refuses a cursor.
var ErrCursor = problem.New(problem.BadRequest, "cursor is not one that this listing returned")

// Cursor returns the cursor of the items that follow key.
func Cursor(key string) string { return base64.RawURLEncoding.EncodeToString([]byte(key)) }

// PageAt returns the page that starts at a cursor.
func PageAt(cursor string, limit int) (Page, error) {
	after, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil {
		return Page{}, ErrCursor
	}
	return Page{string(after), limit}, nil
}

// Take returns up to limit items and, if more follow, the key of the last.
func Take[T any](items iter.Seq2[T, error], limit int, key func(T) string) (page []T, next string, _ error) {
	page = []T{}
	for item, err := range items {
		if err != nil {
			return nil, "", err
		}
		if len(page) == limit {
			return page, key(page[limit-1]), nil
		}
		page = append(page, item)
	}
	return page, "", nil
}

// NextLink returns the Link header that leads from the listing at u to the items after a key.
func NextLink(u url.URL, after string) string {
	query := u.Query()
	query.Set("cursor", Cursor(after))
	return "<" + u.EscapedPath() + "?" + query.Encode() + `>; rel="next"`
}

// Page reads the parameters of a listing: limit, cursor, and any of filters.
func (c *Call) Page(filters ...string) (Page, url.Values, error) {
	query, err := c.Query(append([]string{"limit", "cursor"}, filters...)...)
	if err != nil {
		return Page{}, nil, err
	}
	limit := DefaultPage
	if query.Has("limit") {
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 || limit > MaxPage {
			return Page{}, nil, problem.Newf(problem.BadRequest, "limit must be from 1 to %d", MaxPage)
		}
	}
	page, err := PageAt(query.Get("cursor"), limit)
	return page, query, err
}

// ReplyPage sends a page. next is the key of its last item, if more follow.
func ReplyPage[T any](c *Call, items []T, next string) error {
	if next != "" {
		c.W.Header().Set("Link", NextLink(*c.R.URL, next))
	}
	return Reply(c, items)
}
