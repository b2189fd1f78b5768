package job

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// Script is a job as text for sh, the same on every runtime. A runtime writes each
// value to a file in the folder $CORBEL_VALUES, and has one shell read Exports and then Steps.
type Script struct {
	// Exports sets the job's Env, so it is as secret.
	Exports string
	// Steps writes a line to descriptor 3 as it starts each step, and exits as the last that it ran did.
	Steps string
}

var (
	valueName    = regexp.MustCompile(`^` + namePattern + `$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// IsVariable reports whether text can name an environment variable.
func IsVariable(text string) bool { return variableName.MatchString(text) }

// Script returns j's script. An error is the job's own fault, and so is its Failure.
func (j Job) Script() (Script, error) {
	if j.Timeout <= 0 {
		return Script{}, errors.New("the job has no time to run in")
	}
	exports, err := j.exports()
	if err != nil {
		return Script{}, err
	}
	steps, err := j.steps()
	return Script{Exports: exports, Steps: steps}, err
}

func (j Job) exports() (string, error) {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(j.Env)) {
		if !IsVariable(name) {
			return "", fmt.Errorf("%q cannot name an environment variable: use letters, digits and _", name)
		}
		if err := export(&text, name, j.Env[name]); err != nil {
			return "", fmt.Errorf("the environment variable %s %w", name, err)
		}
	}
	return text.String(), nil
}

func export(to *strings.Builder, name, value string) error {
	if strings.Contains(value, "\x00") {
		return errors.New("holds a NUL byte, which no argument or variable can")
	}
	if len(value) > MaxWordBytes {
		return fmt.Errorf("is %d bytes long, and an argument or variable takes %d at most", len(value), MaxWordBytes)
	}
	fmt.Fprintf(to, "export %s=%s\n", name, shellescape.Quote(value))
	return nil
}

func (j Job) steps() (string, error) {
	names := slices.Sorted(maps.Keys(j.Values))
	var values, steps strings.Builder
	var used []string
	for i, line := range append(slices.Clone(j.Setup), j.Command) {
		bound, uses, err := bind(line, names)
		if err != nil {
			return "", fmt.Errorf("%s: %w", j.stepName(i+1), err)
		}
		used = append(used, uses...)
		output := ""
		if i < len(j.Setup) {
			output = " >&2"
		}
		fmt.Fprintf(&steps, "echo >&3 && /bin/sh -c %s 3>&-%s || exit\n", shellescape.Quote(bound), output)
	}
	for i, name := range names {
		switch value := j.Values[name]; {
		case !valueName.MatchString(name):
			return "", fmt.Errorf("%q cannot name a value", name)
		case len(value) > MaxValueBytes:
			return "", fmt.Errorf("the %s is %d bytes long, and a job takes %d at most", name, len(value), MaxValueBytes)
		case slices.Contains(used, name):
			if err := export(&values, valueVariable(i), value); err != nil {
				return "", fmt.Errorf(`{{%s}} %w: read it from the file "$CORBEL_VALUES/%[1]s"`, name, err)
			}
		}
	}
	return values.String() + steps.String(), nil
}

// stepName names a step, counting from 1.
func (j Job) stepName(step int) string {
	if step <= len(j.Setup) {
		return fmt.Sprintf("set-up step %d", step)
	}
	return "the command"
}
