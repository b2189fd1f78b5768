package attempt

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/eval/spec"
)

const (
	defaultRubric    = "The output does what the task asks, and agrees with what is expected, if that is given."
	defaultThreshold = 0.5
)

// submission is what a judge is given. As JSON, no part of it can pass for another.
type submission struct {
	Rubric   string  `json:"rubric"`
	Task     string  `json:"task"`
	Expected *string `json:"expected,omitzero"`
	Output   string  `json:"output"`
}

func (a *attempt) judge(ctx context.Context, c spec.Case, p product) (mark, error) {
	j, images := a.plan.Judge, slices.Concat(c.Images, p.Images)
	s := submission{cmp.Or(j.Rubric, defaultRubric), c.Task, c.Expected, p.Output}
	if image := strings.TrimSpace(p.Output); strings.HasPrefix(image, "data:") && spec.IsImage(image) {
		s.Output, images = "(the last image)", append(images, image)
	}
	text, err := json.Marshal(s)
	var reply string
	switch {
	case err != nil:
	case j.Kind == spec.ModelJudge:
		reply, err = a.askModel(ctx, string(text), images)
	default:
		var verdict product
		verdict, err = a.produce(ctx, a.plan.JudgeHarness, 0, spec.Case{ID: c.ID, Task: string(text), Images: images})
		reply = verdict.Output
	}
	if err != nil {
		return mark{}, fmt.Errorf("the judge failed: %w", err)
	}
	return readVerdict(reply, *cmp.Or(j.PassThreshold, new(defaultThreshold)))
}

// readVerdict reads the one JSON object in a judge's reply, which models like to put in words or a fence.
func readVerdict(reply string, threshold float64) (mark, error) {
	var verdict struct {
		Score  *float64 `json:"score"`
		Reason string   `json:"reason"`
	}
	start, end := strings.Index(reply, "{"), strings.LastIndex(reply, "}")
	if start < 0 || end < start || json.Unmarshal([]byte(reply[start:end+1]), &verdict) != nil || verdict.Score == nil {
		quoted, _ := Clip(reply, quotedBytes)
		return mark{}, fmt.Errorf(`the judge gave no verdict of the form {"score":0.8,"reason":"..."}, but: %s`, quoted)
	}
	if *verdict.Score < 0 || *verdict.Score > 1 {
		return mark{}, fmt.Errorf("the judge's score of %v is not from 0 to 1", *verdict.Score)
	}
	m := markOf(*verdict.Score >= threshold, verdict.Reason)
	m.score = verdict.Score
	return m, nil
}
