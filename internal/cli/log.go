package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/journal"
	"github.com/corbel-iam/corbel/internal/logs"
)

type logCommand struct {
	Data      datadir.Dir `help:"Data folder of a node, which need not be running." required:"" placeholder:"DIR"`
	Since     moment      `help:"From this time, or this long ago, such as 15m." placeholder:"TIME"`
	Until     moment      `help:"Up to this time, or this long ago." placeholder:"TIME"`
	Caller    string      `help:"The service that asked; it may end in /*." placeholder:"SPIFFE-ID"`
	Subject   string      `help:"The user that was asked about, or that an event mentions." placeholder:"ID"`
	Target    iam.Target  `help:"system, domain:ID or project:ID." placeholder:"TARGET"`
	Operation string      `help:"An operation as it was asked, or a pattern such as compute:*:*." placeholder:"NAME"`
	Outcome   *string     `help:"allowed, denied, roles or refused." enum:"allowed,denied,roles,refused" placeholder:"OUTCOME"`
	Reason    string      `help:"A denial's reason, or a refusal's code." placeholder:"CODE"`
	Event     string      `help:"An event, such as inspect, or a family of them, such as write." placeholder:"NAME"`
	Follow    bool        `help:"Go on printing what is logged." short:"f"`
	JSON      bool        `help:"Print JSON Lines."`
	Log       string      `arg:"" optional:"" enum:"decisions,audit,tokens,authorize" default:"decisions" help:"decisions (the default), audit, tokens or authorize."`
}

// moment is a time, or a duration before now.
type moment time.Time

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *moment) UnmarshalText(text []byte) error {
	var at iam.Instant
	if ago, err := time.ParseDuration(string(text)); err == nil && ago >= 0 {
		*m = moment(time.Now().Add(-ago))
	} else if at.UnmarshalText(text) == nil {
		*m = moment(at.Time())
	} else {
		return fmt.Errorf("%.80q is neither a time with a zone, such as 2030-01-01T00:00:00Z, nor a duration, such as 15m or 48h", text)
	}
	return nil
}

func (c *logCommand) filter() (logs.Filter, error) {
	f := logs.Filter{
		Since: time.Time(c.Since), Until: time.Time(c.Until), Caller: c.Caller, Subject: strings.TrimPrefix(c.Subject, "user:"),
		Target: c.Target, Operation: c.Operation, Outcome: *cmp.Or(c.Outcome, new("")), Reason: c.Reason, Event: c.Event,
	}
	_, notPattern := iam.ParsePattern(f.Operation)
	switch decisions := c.Log == "decisions"; {
	case decisions && f.Event != "":
		return f, errors.New("--event picks from the audit log: run corbel log audit")
	case !decisions && f.Outcome+f.Reason != "":
		return f, errors.New("--outcome and --reason pick from the decision log only")
	case f.Caller != "" && !strings.HasPrefix(f.Caller, "spiffe://"):
		return f, errors.New("--caller must be a SPIFFE ID, such as spiffe://corbel.local/service/nova")
	case strings.Contains(f.Operation, iam.Wildcard) && notPattern != nil:
		return f, fmt.Errorf("--operation: %w", notPattern)
	case !f.Until.IsZero() && f.Until.Before(f.Since):
		return f, errors.New("--until is before --since")
	}
	return f, nil
}

func (c *logCommand) Run(ctx context.Context, stdout io.Writer) error {
	filter, err := c.filter()
	if err != nil {
		return err
	}
	if _, err := os.Stat(c.Data.Logs()); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s holds no logs: is it a node's data folder?", c.Data)
	}
	out, unreadable := bufio.NewWriter(stdout), 0
	err = journal.Reader{Dir: c.Data.Logs(), Name: c.Log, Since: filter.Since, Follow: c.Follow, Idle: out.Flush, Take: func(line journal.Line) error {
		switch entry, err := filter.Pick(line.Text); {
		case err != nil:
			unreadable++
			fmt.Fprintf(os.Stderr, "%s, line %d: %v\n", line.File, line.Number, err)
		case entry != nil && c.JSON:
			return printJSON(out, entry)
		case entry != nil:
			return printEntry(out, entry)
		}
		return nil
	}}.Read(ctx)
	if c.Follow && errors.Is(err, context.Canceled) {
		err = nil
	}
	if err = cmp.Or(out.Flush(), err); err == nil && unreadable > 0 {
		err = fmt.Errorf("%s could not be read", english.Plural(unreadable, "line", ""))
	}
	return err
}

// printEntry gives a line to each decision, and one to any other entry.
func printEntry(out io.Writer, e *logs.Entry) error {
	row := func(cells ...string) error {
		cells = append([]string{e.Time.UTC().Format("2006-01-02T15:04:05.000Z"), e.Caller, e.Subject}, cells...)
		for i, cell := range cells {
			cells[i] = cmp.Or(printable(cell), "-")
		}
		return say(out, "%s", strings.Join(cells, "  "))
	}
	var notes struct {
		CredentialError string `json:"credential_error"`
		ForwardedTo     string `json:"forwarded_to"`
	}
	_ = json.Unmarshal(e.Rest, &notes) // there may be no more members
	switch {
	case e.Event != "":
		return row(e.Event, string(e.Rest))
	case e.Refused != "":
		return row(logs.Refused, e.Refused)
	case notes.ForwardedTo != "":
		return row("forwarded", notes.ForwardedTo)
	}
	for _, d := range e.Decisions {
		for _, target := range d.Targets {
			cells := []string{d.Outcome, d.Operation, target}
			if notes.CredentialError != "" {
				cells = append(cells, d.Reason+": "+notes.CredentialError)
			} else if d.Reason != "" {
				cells = append(cells, d.Reason)
			}
			if err := row(cells...); err != nil {
				return err
			}
		}
	}
	return nil
}
