package client

import (
	"context"
	"errors"
	"time"
)

// Check decides one operation. A denial is a Decision like any other; the error
// is always a [*Refusal].
func (c *Client) Check(ctx context.Context, who Subject, target Target, operation string) (Decision, error) {
	decisions := [1]Decision{{Question: Question{target, operation}}}
	if refusal := c.decide(ctx, who, decisions[:]); refusal != nil {
		c.logRefusal(ctx, 1, refusal)
		return Decision{}, refusal
	}
	return decisions[0], nil
}

// Require returns nil if the operation is allowed, and otherwise a [*Denial] or a [*Refusal].
func (c *Client) Require(ctx context.Context, who Subject, target Target, operation string) error {
	decision, err := c.Check(ctx, who, target, operation)
	if err != nil {
		return err
	}
	return decision.Err()
}

// Filter returns, in order, the items on whose own owner the operation is
// allowed. It asks about each owner once, as [Client.Batch] does.
//
// The error is a [*Refusal], or a [*Denial] if the credential is invalid or the
// operation unknown, so that neither passes for an empty page. No items come with an error.
func Filter[Items ~[]Item, Item any](ctx context.Context, c *Client, who Subject, operation string, items Items, owner func(Item) Target) (Items, error) {
	questions := make([]Question, len(items))
	for i, item := range items {
		questions[i] = Question{owner(item), operation}
	}
	decisions, err := c.Batch(ctx, who, questions)
	if err != nil {
		return nil, err
	}
	kept := Items{}
	for i, d := range decisions {
		if d.Allowed {
			kept = append(kept, items[i])
		} else if d.Reason == CredentialInvalid || d.Reason == UnknownOperation {
			return nil, d.Err()
		}
	}
	return kept, nil
}

// Batch decides all the questions, in order, or none: the error is always a [*Refusal].
//
// Those that are not remembered go to a node in one request, without repeats,
// and are answered at one version. Past the API's limits they go in several,
// each answered at the version of the one before or a later one.
func (c *Client) Batch(ctx context.Context, who Subject, questions []Question) ([]Decision, error) {
	var distinct []Decision
	places := make(map[Question]int, len(questions))
	for _, q := range questions {
		if _, repeated := places[q]; !repeated {
			places[q], distinct = len(distinct), append(distinct, Decision{Question: q})
		}
	}
	if refusal := c.decide(ctx, who, distinct); refusal != nil {
		c.logRefusal(ctx, len(questions), refusal)
		return nil, refusal
	}
	if len(distinct) == len(questions) {
		return distinct, nil
	}
	decisions := make([]Decision, len(questions))
	for i, q := range questions {
		decisions[i] = distinct[places[q]].clone()
	}
	return decisions, nil
}

var errSubject = errors.New("the subject is missing, too long or not text")

// decide fills in decisions whose questions are set, each from the first that
// has it: the memo, the cache, a node.
func (c *Client) decide(ctx context.Context, who Subject, decisions []Decision) *Refusal {
	if !who.sendable() {
		return failure(BadRequest, errSubject)
	}
	now, minVersion, payload := time.Now(), minVersionOf(ctx), c.payloads.Get()
	payload.B = who.appendPayload(payload.B)
	user, memo, cache := userOf(payload.B), memoOf(ctx).of(c, who, minVersion), c.cache.of(who, payload.B, now)
	c.payloads.Put(payload)
	settle := func(d Decision) Decision {
		d.User = user
		c.logDecision(ctx, &d)
		return memo.keep(d)
	}

	var open []Question
	var places []int
	for i := range decisions {
		q := decisions[i].Question
		if d, ok := memo.get(q); ok {
			decisions[i] = d
		} else if d, ok := cache.get(q, now); ok && minVersion.IsZero() {
			decisions[i] = settle(d)
		} else {
			open, places = append(open, q), append(places, i)
		}
	}

	for size := maxDecisions; len(open) > 0; {
		part := open[:min(size, len(open))]
		answered, refusal := c.replicas.ask(ctx, request{who, part, minVersion})
		if refusal != nil && refusal.Code == TooLarge && len(part) > 1 {
			size = (len(part) + 1) / 2
			continue
		} else if refusal != nil {
			return refusal
		}
		for i, d := range answered {
			cache.keep(d, now)
			decisions[places[i]] = settle(d)
		}
		open, places, minVersion = open[len(part):], places[len(part):], answered[0].Version
	}
	return nil
}
