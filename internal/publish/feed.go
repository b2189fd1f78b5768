package publish

import (
	"cmp"
	"encoding/base64"
	"encoding/json/v2"
	"errors"
	"io"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/cryptosigner"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

// FeedPage is the payload of one page of the revocation feed.
type FeedPage struct {
	// Iss is the SPIFFE ID of the node that signed it, and AsOf a time at which
	// that node's state was current.
	Iss     string      `json:"iss"`
	AsOf    time.Time   `json:"as_of"`
	Version iam.Version `json:"version"`
	// After is the cursor that was asked for, so that no page can stand in for another.
	After string `json:"after"`
	// Reset means that a listing of all revocations in force starts here.
	Reset       bool              `json:"reset"`
	Revocations []*iam.Revocation `json:"revocations"`
	Cursor      string            `json:"cursor"`
	More        bool              `json:"more"`
}

// position is a reader's place. A new reader is first given every revocation, in
// order of key, and then the feed's entries since that listing began.
type position struct {
	History string `json:"h"`
	Number  uint64 `json:"n"`
	// Listed is the last key of an unfinished listing.
	Listed string `json:"k,omitzero"`
}

func (p *Publisher) feed(c *route.Call) error {
	asked, query, err := c.Page()
	if err != nil {
		return err
	}
	var at position
	if asked.After != "" && json.Unmarshal([]byte(asked.After), &at) != nil {
		return route.ErrCursor
	}
	material := p.Identity.Current()
	page := FeedPage{Iss: material.SVID.ID.String(), After: query.Get("cursor")}
	err = p.read(func(s state) error {
		switch caller, unknown := s.Trust().Callers.Match(c.By); {
		case unknown != nil:
			return unknown
		case !caller.Range[iam.System]:
			return problem.New(problem.OutOfRange, "the feed names users of every domain, so it needs a caller whose targets hold system: use "+IntrospectPath)
		}
		page.AsOf, page.Version = s.asOf.UTC(), p.version(s)
		return page.fill(s.Snapshot, &at, asked.Limit)
	})
	cursor, encoding := json.Marshal(at)
	if err := cmp.Or(err, encoding); err != nil {
		return err
	}
	page.Cursor = route.Cursor(string(cursor))
	signed, err := signAs(material, page)
	if err == nil {
		c.W.Header().Set("Content-Type", "application/jwt")
		_, _ = io.WriteString(c.W, signed) // fails only if the client has gone
	}
	return err
}

// fill reads the page at a position, and moves that on.
func (page *FeedPage) fill(snap *store.Snapshot, at *position, limit int) error {
	head, history := schema.FeedHead(snap), snap.History().ID
	if at.History == history && at.Number > head {
		return problem.New(problem.Behind, "this node has not reached that cursor")
	}
	span := schema.OfKind(iam.KindRevocation)
	if page.Reset = at.History != history || at.Listed == "" && !resumes(snap, at.Number, head); page.Reset {
		*at = position{history, head, span.Start}
	}
	if at.Listed != "" {
		var err error
		page.Revocations, at.Listed, err = route.Take(schema.Each[*iam.Revocation](snap, span.After(at.Listed)), limit, func(r *iam.Revocation) string { return schema.Key(r) })
		page.More = at.Listed != "" || at.Number < head
		return err
	}
	for key, value := range snap.Scan(schema.FeedAfter(at.Number)) {
		entry, err := schema.DecodeFeedEntry(key, value)
		if limit--; err != nil || limit < 0 {
			page.More = true
			return err
		}
		at.Number = entry.Number
		if stored, ok := snap.Get(entry.Key); ok { // else it has expired since
			revocation, err := schema.DecodeAs[*iam.Revocation](entry.Key, stored)
			if err != nil {
				return err
			}
			page.Revocations = append(page.Revocations, revocation)
		}
	}
	return nil
}

// resumes reports whether the feed still has every entry after a number.
func resumes(r store.Reader, number, head uint64) bool {
	for key, value := range r.Scan(schema.FeedAfter(number)) {
		entry, err := schema.DecodeFeedEntry(key, value)
		return err == nil && entry.Number == number+1
	}
	return number == head
}

// signAs signs with the node's SVID, as a replica holds no other private key.
func signAs(material *svid.Material, page FeedPage) (string, error) {
	var chain []string
	for _, cert := range material.SVID.Certificates {
		chain = append(chain, base64.StdEncoding.EncodeToString(cert.Raw))
	}
	key := cryptosigner.Opaque(material.SVID.PrivateKey)
	if len(key.Algs()) == 0 {
		return "", errors.New("this node's SVID has a key that JOSE has no algorithm for")
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: key.Algs()[0], Key: key}, new(jose.SignerOptions).WithType("corbel-revocations+jwt").WithHeader("x5c", chain))
	if err != nil {
		return "", err
	}
	return credential.Sign(signer, page)
}
