package client

import (
	"context"
	"log/slog"
	"time"
)

// logDecision goes straight to the handler, since finding the caller's line, as
// a Logger does, costs as much as the rest and would always name this one.
func (c *Client) logDecision(ctx context.Context, d *Decision) {
	handler := c.log.Handler()
	if !handler.Enabled(ctx, slog.LevelInfo) {
		return
	}
	outcome := slog.String("outcome", "allowed")
	var reason slog.Attr // a handler leaves the zero Attr out
	if !d.Allowed {
		outcome, reason = slog.String("outcome", "denied"), slog.String("reason", string(d.Reason))
	}
	record := slog.NewRecord(time.Now(), slog.LevelInfo, "corbel decision", 0)
	record.AddAttrs(
		slog.String("subject", d.User), slog.String("target", d.Target.String()), slog.String("operation", d.Operation), outcome, reason,
		slog.String("version", d.Version.text), slog.Int64("age_ms", (d.Age+time.Millisecond-1).Milliseconds()), slog.Bool("cached", d.Cached),
	)
	_ = handler.Handle(ctx, record) // as a Logger, it has nowhere to report a failure
}

func (c *Client) logRefusal(ctx context.Context, questions int, refusal *Refusal) {
	c.log.WarnContext(ctx, "corbel refusal", "code", string(refusal.Code), "questions", questions, "error", refusal.Error())
}
