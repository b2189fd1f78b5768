package eval

import (
	"cmp"
	"context"

	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// ScorecardRequest asks for a harness to be run on a dataset.
type ScorecardRequest struct {
	Dataset spec.Ref `json:"dataset" doc:"The dataset." required:"true" placeholder:"ID[@VERSION]"`
	Means   `embed:""`
}

// Scorecard describes a scorecard.
type Scorecard struct {
	Progress
	Done     int      `json:"done" doc:"The cases that have a verdict so far."`
	Summary  Summary  `json:"summary"`
	PassRate *float64 `json:"passRate,omitzero" doc:"Once it has succeeded: those passed, of all but the unscored."`
}

func (r *record) scorecard() Scorecard {
	card := Scorecard{Progress: r.Progress, Done: r.summary.Done(), Summary: r.summary}
	if scored := r.summary.Total - r.summary.Unscored; r.Status == Succeeded && scored > 0 {
		card.PassRate = new(float64(r.summary.Passed) / float64(scored))
	}
	return card
}

func scorecardOf(r *record, err error) (Scorecard, error) {
	if err != nil {
		return Scorecard{}, err
	}
	return r.scorecard(), nil
}

// SubmitScorecard queues a scorecard.
func (s *Service) SubmitScorecard(ctx context.Context, by *tenant.Principal, request ScorecardRequest) (Scorecard, error) {
	dataset, pin, datasetErr := Datasets.pin(ctx, s.ownerOf(by), &request.Dataset)
	order, err := s.order(ctx, by, request.Means)
	if err := cmp.Or(datasetErr, err); err != nil {
		return Scorecard{}, err
	}
	order.Dataset = pin
	return scorecardOf(s.submit(ctx, by, scorecardKind, order, dataset.cases, ""))
}

// GetScorecard describes a scorecard.
func (s *Service) GetScorecard(ctx context.Context, by *tenant.Principal, ref tenant.Ref) (Scorecard, error) {
	return scorecardOf(recordIn(ctx, s.tenants.ContentOf(by), scorecardKind, ref.ID))
}

// ScorecardQuery asks for a page of scorecards.
type ScorecardQuery struct {
	Dataset string `json:"dataset,omitzero" pattern:"^[A-Za-z0-9._-]*$" maxLength:"100" doc:"Only those of the dataset with this id."`
	Query   `embed:""`
}

// Scorecards lists the active workspace's scorecards, the latest first.
func (s *Service) Scorecards(ctx context.Context, by *tenant.Principal, q ScorecardQuery) (route.Listing[Scorecard], error) {
	list, err := s.records(ctx, by, scorecardKind, q.Query, q.Dataset)
	return mapped(list, (*record).scorecard), err
}

// CancelScorecard stops a scorecard. The cases that have a verdict keep it.
func (s *Service) CancelScorecard(ctx context.Context, by *tenant.Principal, ref tenant.Ref) (Scorecard, error) {
	return scorecardOf(s.cancel(ctx, by, scorecardKind, ref.ID))
}
