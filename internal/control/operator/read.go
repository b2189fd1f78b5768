package operator

import (
	"context"
	"encoding/json/jsontext"
	"iter"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/apply"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

type exportEvent struct {
	Version iam.Version `json:"version"`
}

// Export calls begin with a version, and then emit with each record of that
// version that an export holds, in a stable order.
func (s *Service) Export(ctx context.Context, by svid.Peer, begin func(iam.Version), emit func(iam.Change) error) error {
	return s.view(ctx, by, iam.OpStateRead, func(snap *store.Snapshot) error {
		version := s.Source.Version(snap.Applied().Index)
		if err := audit.Record(s.Audit, "export", by.ID.String(), exportEvent{version}); err != nil {
			return err
		}
		begin(version)
		for key, value := range snap.Scan(schema.Records) {
			record, err := schema.Decode(key, value)
			if err == nil && apply.Exported(key, value, record) {
				err = emit(iam.Change{Record: record})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Get returns the stored version of the record that identity identifies.
func (s *Service) Get(ctx context.Context, by svid.Peer, identity iam.Record) (record iam.Change, version iam.Version, err error) {
	err = s.view(ctx, by, iam.OpStateRead, func(snap *store.Snapshot) (err error) {
		key := schema.Key(identity)
		value, ok := snap.Get(key)
		if !ok {
			return problem.Newf(problem.NotFound, "%s does not exist", schema.Describe(key))
		}
		version = s.Source.Version(snap.Applied().Index)
		record.Record, err = schema.Decode(key, value)
		return err
	})
	return record, version, err
}

// Query selects records of one kind.
type Query struct {
	Kind iam.Kind
	// RefersTo holds the keys of records that each result must refer to, the
	// most selective first.
	RefersTo []string
	// Name, unless empty, is the name that each result must have.
	Name string
	route.Page
}

// Page is one page of a listing.
type Page struct {
	Records []iam.Change
	// Next is the key of the last record, if more follow.
	Next    string
	Version iam.Version
}

// List returns a page of records. Pages follow the order of an export, so a
// record that exists throughout a listing is on exactly one of them.
func (s *Service) List(ctx context.Context, by svid.Peer, q Query) (page Page, err error) {
	if q.After != "" && schema.KindOf(q.After) != q.Kind {
		return Page{}, route.ErrCursor
	}
	err = s.view(ctx, by, iam.OpStateRead, func(snap *store.Snapshot) error {
		page.Version = s.Source.Version(snap.Applied().Index)
		// No record is indexed by name, but one whose JSON lacks it need not be decoded.
		quoted, _ := jsontext.AppendQuote(nil, q.Name) // text that is not UTF-8 is no record's name
		name := string(quoted)
		for key, value := range q.candidates(snap, schema.OfKind(q.Kind).After(q.After)) {
			if q.Name != "" && !strings.Contains(value, name) {
				continue
			}
			record, err := schema.Decode(key, value)
			refs, _ := schema.Refs(nil, key, value) // it fails only where Decode does
			switch {
			case err != nil:
				return err
			case !q.matches(record, refs):
			case len(page.Records) == q.Limit:
				page.Next = schema.Key(page.Records[q.Limit-1].Record)
				return nil
			default:
				page.Records = append(page.Records, iam.Change{Record: record})
			}
		}
		return nil
	})
	return page, err
}

func (q Query) candidates(r store.Reader, span store.Range) iter.Seq2[string, string] {
	var linked []string
	for _, key := range q.RefersTo {
		var all bool
		if span, all = schema.Narrow(span, key); !all {
			linked = append(linked, key)
		}
	}
	if linked == nil {
		return r.Scan(span)
	}
	return func(yield func(key, value string) bool) {
		for key := range schema.Referrers(r, linked[0], span) {
			if value, _ := r.Get(key); !yield(key, value) {
				return
			}
		}
	}
}

func (q Query) matches(record iam.Record, refs []schema.Ref) bool {
	for _, key := range q.RefersTo {
		if !slices.ContainsFunc(refs, func(ref schema.Ref) bool { return ref.Key == key }) {
			return false
		}
	}
	return q.Name == "" || q.Name == iam.NameOf(record)
}
