package route

import (
	"cmp"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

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
func (c *Call) ReplyPage[T any](items []T, next string) error {
	if next != "" {
		c.W.Header().Set("Link", NextLink(*c.R.URL, next))
	}
	return c.Reply(items)
}

// Paging is the part of a tenant request that asks for a page.
type Paging struct {
	Limit  int    `json:"limit,omitzero" minimum:"1" maximum:"1000" doc:"Most items in a page; by default 100." kong:"-"`
	Cursor string `json:"cursor,omitzero" maxLength:"2048" doc:"Where the page before said to go on." kong:"-"`
}

// Page returns the page that p asks for.
func (p Paging) Page() (Page, error) {
	page, err := PageAt(p.Cursor, cmp.Or(p.Limit, DefaultPage))
	if !utf8.ValidString(page.After) || strings.Contains(page.After, "\x00") {
		return Page{}, ErrCursor
	}
	return page, err
}

// Finds reports whether a search is part of any of some texts, in either case.
func Finds(search string, texts ...string) bool {
	search = strings.ToLower(search)
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), search) })
}

// Listing is one page of a list. As JSON it is the items alone.
type Listing[T any] struct {
	Items []T
	// Next is the key of the last item, if more follow.
	Next string
}

// Cut returns the first limit of items, which holds one more if any follow.
func Cut[T any](items []T, limit int, key func(T) string) Listing[T] {
	if len(items) > limit {
		return Listing[T]{items[:limit], key(items[limit-1])}
	}
	return Listing[T]{Items: items}
}

// MarshalJSONTo implements json.MarshalerTo.
func (l Listing[T]) MarshalJSONTo(enc *jsontext.Encoder) error {
	return json.MarshalEncode(enc, l.Items)
}

// After returns Next.
func (l Listing[T]) After() string { return l.Next }

// NextCursor is the inverse of NextLink. It returns "" for a reply that is the last page.
func NextCursor(reply http.Header) string {
	target, _, _ := strings.Cut(strings.TrimPrefix(reply.Get("Link"), "<"), ">")
	_, query, _ := strings.Cut(target, "?")
	parameters, _ := url.ParseQuery(query) // what it cannot read holds no cursor
	return parameters.Get("cursor")
}
