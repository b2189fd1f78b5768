package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/corbel-iam/corbel/internal/eval/job"
)

// The kinds of harness.
const (
	CommandHarness = "command"
	HTTPHarness    = "http"
	BuiltinHarness = "builtin"
)

// Harness turns a task into an output.
type Harness struct {
	Head
	Kind           string `json:"kind" enum:"command,http,builtin"`
	TimeoutSeconds int    `json:"timeoutSeconds,omitzero" minimum:"1" maximum:"3600" doc:"For one case; by default 300."`

	Command string            `json:"command,omitzero" maxLength:"16384" doc:"command: a line for sh -c, in which {{task}} is one word of data. What it prints is the output."`
	Setup   []string          `json:"setup,omitempty" maxItems:"32" doc:"command: lines that run before it, for each case."`
	Env     map[string]string `json:"env,omitempty" maxProperties:"100" doc:"command: its environment. Every viewer can read this."`
	Image   string            `json:"image,omitzero" maxLength:"512" doc:"command: the image, on a cluster runtime."`

	URL          string            `json:"url,omitzero" maxLength:"2048" doc:"http: where each task is posted."`
	Headers      map[string]string `json:"headers,omitempty" maxProperties:"32" doc:"http: further headers. Every viewer can read these."`
	BearerSecret string            `json:"bearerSecret,omitzero" doc:"http: the secret to send in Authorization: Bearer."`

	Secrets map[string]string `json:"secrets,omitempty" maxProperties:"32" doc:"For each environment variable, or each header, the name of the secret that fills it."`

	Builtin string `json:"builtin,omitzero" enum:"echo,uppercase" doc:"builtin: which one. These need no sandbox."`
}

// Check implements Spec.
func (h Harness) Check() error {
	if !slices.Contains([]string{CommandHarness, HTTPHarness, BuiltinHarness}, h.Kind) {
		return errors.New("kind must be command, http or builtin")
	}
	err := cmp.Or(h.check(), unused(h.Kind, map[string]bool{
		"command": h.Kind != CommandHarness && h.Command != "", "setup": h.Kind != CommandHarness && len(h.Setup) > 0,
		"env": h.Kind != CommandHarness && len(h.Env) > 0, "image": h.Kind != CommandHarness && h.Image != "",
		"url": h.Kind != HTTPHarness && h.URL != "", "headers": h.Kind != HTTPHarness && len(h.Headers) > 0,
		"bearerSecret": h.Kind != HTTPHarness && h.BearerSecret != "", "builtin": h.Kind != BuiltinHarness && h.Builtin != "",
		"secrets": h.Kind == BuiltinHarness && len(h.Secrets) > 0,
	}))
	for _, name := range h.SecretNames() {
		err = cmp.Or(err, CheckID("the secret", name))
	}
	switch {
	case err != nil:
	case h.Kind == CommandHarness:
		err = checkCommand("command", h.Command, "task")
		for i, line := range h.Setup {
			err = cmp.Or(err, checkCommand(fmt.Sprintf("setup[%d]", i), line, "task"))
		}
		err = cmp.Or(err, h.checkNames("variable", h.Env, job.IsVariable, func(value string) bool { return !strings.Contains(value, "\x00") }))
	case h.Kind == HTTPHarness:
		err = cmp.Or(checkURL("url", h.URL), h.checkNames("header", h.Headers, httpguts.ValidHeaderFieldName, httpguts.ValidHeaderFieldValue))
	case h.Builtin == "":
		err = errors.New("builtin is required")
	}
	return err
}

// checkNames checks the variables or the headers: those in plain, and those that secrets fill.
func (h Harness) checkNames(what string, plain map[string]string, validName, validValue func(string) bool) error {
	names := slices.AppendSeq(slices.Collect(maps.Keys(plain)), maps.Keys(h.Secrets))
	slices.Sort(names)
	for i, name := range names {
		switch {
		case !validName(name) || !validValue(plain[name]):
			return fmt.Errorf("the %s %.100q has a character that its name or its value cannot have", what, name)
		case i > 0 && names[i-1] == name:
			return fmt.Errorf("the %s %.100q is given both a value and a secret", what, name)
		}
	}
	return nil
}

func checkCommand(field, line string, placeholders ...string) error {
	if strings.TrimSpace(line) == "" {
		return fmt.Errorf("%s is required", field)
	}
	if err := job.CheckCommand(line, placeholders...); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// SecretNames returns the secrets that the harness receives.
func (h Harness) SecretNames() []string {
	names := slices.Sorted(maps.Values(h.Secrets))
	if h.BearerSecret != "" {
		names = append(names, h.BearerSecret)
	}
	return names
}
