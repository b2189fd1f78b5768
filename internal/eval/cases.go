package eval

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"strconv"
	"strings"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// A chunk holds this many cases, or fewer once it has this many bytes. A row for
// each case would make a large dataset slow to register.
const (
	chunkCases = 100
	chunkBytes = 64 << 10
)

// chunk is a run of cases, as a JSON array.
type chunk struct {
	start int
	body  string
}

func chunksOf(cases []spec.Case) (chunks []chunk) {
	for start := 0; start < len(cases); {
		end := start
		for size := 0; end < len(cases) && end-start < chunkCases && size < chunkBytes; end++ {
			size += len(cases[end].Task) + len(*cmp.Or(cases[end].Expected, new(""))) + len(strings.Join(cases[end].Images, ""))
		}
		chunks, start = append(chunks, chunk{start, encode(cases[start:end])}), end
	}
	return chunks
}

var (
	insertChunk = content.Scoped(`INSERT INTO corbel_cases (tenant, digest, start, body) VALUES ($1, $2, $3, $4)`)
	readChunks  = content.Scoped(`SELECT start, body FROM corbel_cases WHERE tenant = $1 AND digest = $2 AND start < $4
		AND start >= (SELECT max(start) FROM corbel_cases WHERE tenant = $1 AND digest = $2 AND start <= $3) ORDER BY start`)
)

func saveCases(ctx context.Context, t content.Tenant, digest string, chunks []chunk) (err error) {
	for i := 0; i < len(chunks) && err == nil; i++ {
		_, err = t.Exec(ctx, insertChunk, digest, chunks[i].start, chunks[i].body)
	}
	return err
}

// casesIn returns a dataset's cases from one place up to another.
func casesIn(ctx context.Context, t content.Tenant, digest string, from, to int) (cases []spec.Case, _ error) {
	type row struct {
		start int
		cases []jsontext.Value
	}
	rows, err := t.Rows(ctx, readChunks, func(r *row) []any { return []any{&r.start, content.JSON(&r.cases)} }, digest, from, to)
	for _, r := range rows {
		for place := max(from, r.start); place < min(to, r.start+len(r.cases)) && err == nil; place++ {
			cases = append(cases, spec.Case{})
			err = json.Unmarshal(r.cases[place-r.start], &cases[len(cases)-1])
		}
	}
	if err == nil && len(cases) != to-from {
		err = errors.New("some of a dataset's cases are missing from the content store")
	}
	return cases, err
}

// CaseQuery asks for a page of a dataset's cases.
type CaseQuery struct {
	spec.Ref     `embed:""`
	route.Paging `embed:""`
}

// placeIn reads a page whose key is the place of its first item.
func placeIn(paging route.Paging) (from, limit int, _ error) {
	page, pageErr := paging.Page()
	from, err := strconv.Atoi(cmp.Or(page.After, "0"))
	if pageErr != nil || err != nil || from < 0 || from > spec.MaxCases {
		return 0, 0, route.ErrCursor
	}
	return from, page.Limit, nil
}

// Cases lists a dataset's cases.
func (s *Service) Cases(ctx context.Context, by *tenant.Principal, q CaseQuery) (list route.Listing[spec.Case], _ error) {
	from, limit, err := placeIn(q.Paging)
	if err != nil {
		return list, err
	}
	f, err := Datasets.find(ctx, s.ownerOf(by), q.Ref)
	to := min(from+limit, f.cases)
	if err != nil || from >= to {
		return list, err
	}
	if list.Items, err = casesIn(ctx, f.owner.Tenant, f.pin.Digest, from, to); to < f.cases {
		list.Next = strconv.Itoa(to)
	}
	return list, err
}
