package spec

import (
	"cmp"
	"errors"
	"strings"
)

// The kinds of judge, and the API of a model judge that is not OpenAI's, the default.
const (
	ModelJudge   = "model"
	HarnessJudge = "harness"

	Anthropic = "anthropic"
)

// Judge scores an output from 0 to 1, by a rubric.
type Judge struct {
	Head
	Kind          string   `json:"kind" enum:"model,harness"`
	Rubric        string   `json:"rubric,omitzero" maxLength:"32768" doc:"What a good output is; by default one that does the task and agrees with what is expected."`
	PassThreshold *float64 `json:"passThreshold,omitzero" minimum:"0" maximum:"1" doc:"The least score that passes; by default 0.5."`

	Provider     string `json:"provider,omitzero" enum:"openai,anthropic" doc:"model: the API; by default openai, which many others offer too."`
	Model        string `json:"model,omitzero" maxLength:"200" doc:"model: its name."`
	BaseURL      string `json:"baseUrl,omitzero" maxLength:"2048" doc:"model: by default https://api.openai.com/v1, or https://api.anthropic.com."`
	APIKeySecret string `json:"apiKeySecret,omitzero" doc:"model: the secret that holds the API key."`

	Harness *Ref `json:"harness,omitzero" doc:"harness: the one that gives the verdict."`
}

// Check implements Spec.
func (j Judge) Check() error {
	switch err := j.check(); {
	case err != nil:
		return err
	case j.Kind != ModelJudge && j.Kind != HarnessJudge:
		return errors.New("kind must be model or harness")
	case j.Kind == HarnessJudge && j.Harness == nil:
		return errors.New("harness is required")
	case j.Kind == HarnessJudge:
		return cmp.Or(j.Harness.Check("harness"),
			unused(j.Kind, map[string]bool{"provider": j.Provider != "", "model": j.Model != "", "baseUrl": j.BaseURL != "", "apiKeySecret": j.APIKeySecret != ""}))
	case j.Model == "":
		return errors.New("model is required")
	case strings.ContainsAny(j.BaseURL, "?#"):
		return errors.New("baseUrl takes no query")
	}
	return cmp.Or(checkURL("baseUrl", j.Endpoint()), optionalID("apiKeySecret", j.APIKeySecret), unused(j.Kind, map[string]bool{"harness": j.Harness != nil}))
}

// Endpoint returns the URL that a model judge posts to.
func (j Judge) Endpoint() string {
	base := strings.TrimRight(j.BaseURL, "/")
	if j.Provider == Anthropic {
		return strings.TrimSuffix(cmp.Or(base, "https://api.anthropic.com"), "/v1") + "/v1/messages"
	}
	return cmp.Or(base, "https://api.openai.com/v1") + "/chat/completions"
}
