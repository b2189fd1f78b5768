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
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
	"github.com/willabides/kongplete"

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
