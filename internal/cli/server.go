package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"syscall"
	"time"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/datadir"
)

// running is the flag of every command that talks to a server.
type running struct {
	Data datadir.Dir `help:"Data folder of the running server." required:"" placeholder:"DIR"`
}

// startWait lets a script give a command on the line after the one that starts the server.
const startWait = 2 * time.Second

func (r running) connect() (*admin.Client, error) {
	ctx, cancel := context.WithTimeout(context.Background(), startWait)
	defer cancel()
	for ticks := time.Tick(startWait / 100); ; <-ticks {
		conn, err := r.Data.DialAdmin(ctx)
		if err == nil {
			_ = conn.Close()
		}
		if ctx.Err() != nil || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) {
			return admin.Open(r.Data)
		}
	}
}

// get reads JSON from the running server.
func (r running) get[Reply any](ctx context.Context, path string) (reply Reply, _ error) {
	client, err := r.connect()
	if err != nil {
		return reply, err
	}
	return client.Get[Reply](ctx, path)
}

// post sends JSON to the running server.
func (r running) post[Reply, Request any](ctx context.Context, path string, request Request) (reply Reply, _ error) {
	client, err := r.connect()
	if err != nil {
		return reply, err
	}
	return client.Call[Reply](ctx, http.MethodPost, path, request)
}

// download copies the reply of a route to out.
func (r running) download(ctx context.Context, path string, out io.Writer) error {
	client, err := r.connect()
	if err != nil {
		return err
	}
	body, err := client.Do(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.Copy(out, body); err != nil {
		return fmt.Errorf("the output is incomplete: %w", err)
	}
	return nil
}
