package console

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/control/secrets"
)

// tickets is a kind of secret that a browser or a link holds, and that stands for
// a value which is sealed in the secrets group, so that any voter knows it.
type tickets[T any] struct {
	folder string
	// life is the longest that one lasts.
	life time.Duration
}

// ticketFormat is the version of a ticket.
const ticketFormat = 1

type ticket[T any] struct {
	Format int    `json:"corbel_ticket"`
	Hash   []byte `json:"hash"`
	Value  T      `json:"value"`
}

const ticketName = "ticket"

// place returns where the ticket of a secret is, if that could be one.
func (k tickets[T]) place(vault *secrets.Vault, secret string) (_ secrets.Folder, ok bool) {
	if !ticketShape.MatchString(secret) || time.Since(secrets.MadeAt(secret[:secrets.IDLength])) > k.life {
		return secrets.Folder{}, false
	}
	return secrets.Folder{Vault: vault, Prefix: k.folder + secret[:secrets.IDLength] + "/"}, true
}

var ticketShape = regexp.MustCompile(`^[a-z0-9]{40,64}$`)

func open[T any](sealed []byte, secret string) *T {
	var t ticket[T]
	if json.Unmarshal(sealed, &t) != nil || t.Format != ticketFormat || !secrets.Matches(t.Hash, secret) {
		return nil
	}
	return &t.Value
}

func (k tickets[T]) issue(ctx context.Context, vault *secrets.Vault, value T) (secret string, _ error) {
	secret = secrets.NewBearer()
	place, _ := k.place(vault, secret)
	return secret, place.Change(ctx, ticketName, func([]byte, int) ([]byte, error) {
		return json.Marshal(ticket[T]{ticketFormat, secrets.Hash(secret), value})
	})
}

// read returns what a secret stands for, or nil.
func (k tickets[T]) read(ctx context.Context, vault *secrets.Vault, secret string) (*T, error) {
	place, ok := k.place(vault, secret)
	if !ok {
		return nil, nil
	}
	found, err := place.Read(ctx)
	return open[T](found[ticketName], secret), err
}

var errNoTicket = errors.New("no such ticket")

// swap replaces what a secret stands for, or with nil ends it, and returns what
// it stood for. Of two who end it at once, only one gets that.
func (k tickets[T]) swap(ctx context.Context, vault *secrets.Vault, secret string, next *T) (was *T, _ error) {
	// Anyone can send a wrong secret, which must not cost a turn at writing.
	if found, err := k.read(ctx, vault, secret); err != nil || found == nil {
		return nil, err
	}
	place, ok := k.place(vault, secret)
	if !ok {
		return nil, nil
	}
	err := place.Change(ctx, ticketName, func(sealed []byte, _ int) ([]byte, error) {
		if was = open[T](sealed, secret); was == nil {
			return nil, errNoTicket
		} else if next == nil {
			return nil, nil
		}
		return json.Marshal(ticket[T]{ticketFormat, secrets.Hash(secret), *next})
	})
	if errors.Is(err, errNoTicket) {
		err = nil
	}
	return was, err
}

func (k tickets[T]) sweep(ctx context.Context, vault *secrets.Vault, settled time.Time) error {
	return vault.Sweep(ctx, k.folder, settled, func(name string) bool {
		id, _, _ := strings.Cut(name, "/")
		return settled.Sub(secrets.MadeAt(id)) <= k.life
	})
}

// Sweep deletes the sessions and links that had run out by settled. It is the leader's chore.
func (c *Console) Sweep(ctx context.Context, settled time.Time) error {
	return cmp.Or(sessions.sweep(ctx, c.Tenants.Vault, settled), links.sweep(ctx, c.Tenants.Vault, settled))
}
