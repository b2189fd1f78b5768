// Package flags reads the settings of both programs. A setting comes from its
// flag, else its environment variable, else the --config file.
package flags

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
	"github.com/willabides/kongplete"
	"go.yaml.in/yaml/v4"

	"github.com/corbel-iam/corbel/internal/pulse"
)

// Common is the flags of every command.
type Common struct {
	Config ConfigFile `help:"YAML or JSON file whose keys are the names of flags." placeholder:"FILE"`
}

// NewParser returns the command line that grammar describes.
func NewParser[Grammar any](name, description string, grammar *Grammar, more ...kong.Option) *kong.Kong {
	// After a command, --version is the command's own: that of a dataset, say.
	if len(os.Args) <= 2 {
		more = append(more, kong.Vars{"version": name + " " + pulse.Release()}, kong.Embed(new(struct {
			Version kong.VersionFlag `help:"Print the release, and exit." env:"-"`
		})))
	}
	parser := kong.Must(grammar, append([]kong.Option{
		kong.Name(name), kong.Description(description), kong.DefaultEnvars("CORBEL"), kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindTo(os.Stdout, (*io.Writer)(nil)), kong.Bind(ConfigFile("")),
	}, more...)...)
	parser.Model.HelpFlag.Envs = nil
	return parser
}

// Main runs the command in the process's arguments, and exits if it fails. The
// command's context ends at SIGINT or SIGTERM. Called by a shell with COMP_LINE,
// it prints the completions of that line instead.
func Main(parser *kong.Kong) {
	kongplete.Complete(parser)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)
	command.BindTo(ctx, (*context.Context)(nil))
	command.FatalIfErrorf(command.Run())
}

// Bytes is a size, such as 512MiB.
type Bytes int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n < 1<<20 || n > 1<<60 {
		return fmt.Errorf("%q is not a size of at least 1MiB, such as 512MiB or 10GB", text)
	}
	*b = Bytes(n)
	return nil
}

// Logging is the flags of a server's own log.
type Logging struct {
	LogLevel  slog.Level `help:"Least level to log: debug, info, warn or error." default:"info" placeholder:"LEVEL"`
	LogFormat string     `help:"Format of the log on standard error: json or text." default:"json" enum:"json,text"`
}

// Logger returns the logger that l describes.
func (l Logging) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: l.LogLevel}
	if l.LogFormat == "text" {
		return slog.New(slog.NewTextHandler(w, options))
	}
	return slog.New(slog.NewJSONHandler(w, options))
}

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
