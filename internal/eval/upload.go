package eval

import (
	"context"
	"errors"
	"fmt"

	"github.com/corbel-iam/corbel/internal/eval/casefile"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// MaxFileBytes bounds a file of cases, so that its base64 fits in a request.
const MaxFileBytes = 45 << 20

// Upload is a dataset whose cases are in a file.
type Upload struct {
	spec.Head        `embed:""`
	Text             string       `json:"text,omitzero" doc:"The file: CSV with a header, or JSON Lines." kong:"-"`
	Data             []byte       `json:"data,omitempty" doc:"Or its bytes, in base64." kong:"-"`
	Grader           *spec.Grader `json:"grader,omitzero" doc:"exact, contains, regex or json; by default exact." placeholder:"KIND"`
	DryRun           bool         `json:"dryRun,omitzero" doc:"Only say how the file reads."`
	casefile.Options `embed:""`
}

// Imported says how a file was read.
type Imported struct {
	Registered
	Cases int `json:"cases"`
	casefile.Columns
	IgnoredColumns []string `json:"ignoredColumns"`
	Unscored       int      `json:"withoutExpected" doc:"The cases that have nothing expected."`
}

// Dataset reads the file.
func (u Upload) Dataset() (spec.Dataset, *casefile.File, error) {
	if (u.Text == "") == (len(u.Data) == 0) {
		return spec.Dataset{}, nil, problem.New(problem.BadRequest, "give a file that is not empty, in either text or data")
	}
	file, err := casefile.Read(append(u.Data, u.Text...), u.Options)
	if err != nil {
		return spec.Dataset{}, nil, invalid(err)
	}
	d := spec.Dataset{Head: u.Head, Grader: u.Grader, Cases: file.Cases}
	err = d.Check()
	if fault, ok := errors.AsType[*spec.CaseError](err); ok {
		err = fmt.Errorf("line %d: %w", file.Lines[fault.Index], fault.Err)
	}
	return d, file, invalid(err)
}

// Import registers a dataset from a file.
func (s *Service) Import(ctx context.Context, by *tenant.Principal, u Upload) (Imported, error) {
	d, file, err := u.Dataset()
	if err != nil {
		return Imported{}, err
	}
	done := Imported{Cases: len(d.Cases), Columns: file.Used, IgnoredColumns: file.Ignored}
	for _, c := range d.Cases {
		if c.Expected == nil {
			done.Unscored++
		}
	}
	if !u.DryRun {
		done.Registered, err = Datasets.Register(ctx, s, by, d)
		return done, err
	}
	tried, err := Datasets.Validate(ctx, s, by, d)
	if done.Pin = (spec.Pin{ID: d.ID, Version: d.Version, Owner: by.Workspace.ID, Digest: tried.Digest}); err == nil && !tried.OK {
		err = Datasets.errImmutable(d.Head)
	}
	return done, err
}
