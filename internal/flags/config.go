package flags

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v4"
)

// ConfigFile is the path that --config names, or "". A command's Run can ask for it.
type ConfigFile string

// BeforeResolve makes the file's settings known to the parser.
func (ConfigFile) BeforeResolve(ctx *kong.Context, trace *kong.Path) error {
	path, _ := ctx.FlagValue(trace.Flag).(ConfigFile)
	if path == "" {
		return nil
	}
	ctx.Bind(path)
	text, err := os.ReadFile(string(path))
	if err != nil {
		return err
	}
	var settings map[string]setting
	if err := yaml.Unmarshal(text, &settings); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	byFlag := make(map[string]setting)
	for key, value := range settings {
		name := strings.ReplaceAll(key, "_", "-")
		if _, twice := byFlag[name]; twice {
			return fmt.Errorf("%s: line %d: %q is set twice", path, value.line, name)
		}
		if !hasFlag(ctx.Model.Node, name) {
			return fmt.Errorf("%s: line %d: unknown setting %q", path, value.line, key)
		}
		byFlag[name] = value
	}
	ctx.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		value := byFlag[flag.Name]
		if value.line == 0 || slices.ContainsFunc(flag.Envs, func(name string) bool { return os.Getenv(name) != "" }) {
			return nil, nil
		}
		return value.text, nil
	}))
	return nil
}

func hasFlag(node *kong.Node, name string) bool {
	return slices.ContainsFunc(node.Flags, func(f *kong.Flag) bool { return f.Name == name }) ||
		slices.ContainsFunc(node.Children, func(child *kong.Node) bool { return hasFlag(child, name) })
}

// setting is a value as it would be typed after its flag.
type setting struct {
	text string
	line int
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *setting) UnmarshalYAML(node *yaml.Node) error {
	s.text, s.line = node.Value, node.Line
	if node.Kind == yaml.ScalarNode {
		return nil
	}
	var list []string
	err := node.Decode(&list)
	s.text = strings.Join(list, ",")
	return err
}
