package spec

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Limits on a dataset.
const (
	MaxCases        = 1_000_000
	MaxDatasetBytes = 64 << 20
	maxCaseIDBytes  = 200
	maxCaseText     = 1 << 20
	maxCaseImages   = 8
	// MaxImages bounds those of an output, and any list of them as it is read.
	MaxImages = 100
)

// Dataset is cases to run any harness on.
type Dataset struct {
	Head
	Grader *Grader `json:"grader,omitzero" doc:"For the cases that have none of their own; by default exact."`
	Cases  Cases   `json:"cases" doc:"Up to 1,000,000."`
}

// Case is a task, and what a good output is.
type Case struct {
	ID       string  `json:"id,omitzero" doc:"Required in a dataset, and unique there. Scorecards are compared by it."`
	Task     string  `json:"task" doc:"What the harness is given." arg:""`
	Expected *string `json:"expected,omitzero" doc:"With none, only a judge or a command grader can score the case."`
	Images   Images  `json:"images,omitempty" doc:"https: or data: URLs, for an http harness and a model judge." sep:"none"`
	Grader   *Grader `json:"grader,omitzero" kong:"-"`
}

// The kinds of grader.
const (
	Exact         = "exact"
	Contains      = "contains"
	Regex         = "regex"
	JSONEqual     = "json"
	CommandGrader = "command"
)

// Grader scores an output by rule.
type Grader struct {
	Kind       string `json:"kind" enum:"exact,contains,regex,json,command"`
	IgnoreCase bool   `json:"ignoreCase,omitzero" doc:"For exact, contains and regex."`
	Command    string `json:"command,omitzero" maxLength:"16384" doc:"command: a line for sh -c with {{output}}, {{expected}} and {{task}}. Status 0 passes, 1 fails, and any other is an error."`
	Image      string `json:"image,omitzero" maxLength:"512" doc:"command: the image, on a cluster runtime; by default the harness's."`
}

// Check reports what is wrong with g, which may be nil.
func (g *Grader) Check() error {
	switch {
	case g == nil:
		return nil
	case !slices.Contains([]string{Exact, Contains, Regex, JSONEqual, CommandGrader}, g.Kind):
		return errors.New("grader.kind must be exact, contains, regex, json or command")
	case g.Kind == CommandGrader:
		return cmp.Or(checkCommand("grader.command", g.Command, "output", "expected", "task"), unused(g.Kind, map[string]bool{"grader.ignoreCase": g.IgnoreCase}))
	}
	return unused(g.Kind, map[string]bool{"grader.command": g.Command != "", "grader.image": g.Image != "", "grader.ignoreCase": g.IgnoreCase && g.Kind == JSONEqual})
}

// Check implements Spec.
func (d Dataset) Check() error {
	if err := cmp.Or(d.check(), d.Grader.Check(), d.checkClasses()); err != nil {
		return err
	}
	if len(d.Cases) == 0 || len(d.Cases) > MaxCases {
		return fmt.Errorf("cases must hold from 1 to %d cases", MaxCases)
	}
	seen := make(map[string]bool, len(d.Cases))
	for i, c := range d.Cases {
		if err := c.Check(d.Grader); err != nil {
			return &CaseError{i, err}
		}
		if seen[c.ID] {
			return &CaseError{i, fmt.Errorf("the id %q is that of an earlier case", c.ID)}
		}
		seen[c.ID] = true
	}
	return nil
}

// CaseError is a fault in one case of a dataset.
type CaseError struct {
	Index int
	Err   error
}

func (e *CaseError) Error() string { return fmt.Sprintf("cases[%d]: %v", e.Index, e.Err) }

// Check reports what is wrong with c, in a dataset with a grader that may be nil.
func (c Case) Check(fallback *Grader) (err error) {
	switch grader := cmp.Or(c.Grader, fallback, new(Grader)); {
	case len(c.ID) > maxCaseIDBytes || iam.CheckID(c.ID) != nil:
		return fmt.Errorf("id is required: up to %d bytes, on one line", maxCaseIDBytes)
	case c.Task == "":
		return errors.New("task is required")
	case len(c.Task) > maxCaseText || c.Expected != nil && len(*c.Expected) > maxCaseText:
		return fmt.Errorf("task or expected is over the limit of %d bytes", maxCaseText)
	case len(c.Images) > maxCaseImages || slices.ContainsFunc(c.Images, func(image string) bool { return !IsImage(image) }):
		return fmt.Errorf("images must be up to %d https: URLs, or base64 data: URLs of PNG, JPEG, GIF or WebP", maxCaseImages)
	case c.Expected == nil:
	case grader.Kind == Regex:
		err = checkPattern(*c.Expected)
	case grader.Kind == JSONEqual && !jsontext.Value(*c.Expected).IsValid():
		err = errors.New("expected is not JSON, as its grader needs")
	case grader.Kind == Contains && strings.TrimSpace(*c.Expected) == "":
		err = errors.New("expected is blank, which every output contains")
	}
	return cmp.Or(c.Grader.Check(), err)
}

var inlineImage = regexp.MustCompile(`^data:(image/(?:png|jpeg|gif|webp));base64,`)

// InlineImage returns the media type and the base64 of a data: URL of an image, or nothing.
func InlineImage(text string) (mediaType, encoded string) {
	if match := inlineImage.FindStringSubmatch(text); match != nil {
		return match[1], text[len(match[0]):]
	}
	return "", ""
}

// IsImage reports whether text is an image's URL that a model can be given.
func IsImage(text string) bool {
	mediaType, _ := InlineImage(text)
	return mediaType != "" || strings.HasPrefix(text, "https://") && checkURL("", text) == nil
}
