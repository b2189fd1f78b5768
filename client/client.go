// Package client lets a Go service enforce Corbel's decisions.
//
// A [Client] asks a list of nodes over SPIFFE mTLS, and moves on from one that
// cannot answer. It fails closed: nothing is allowed but by a node's whole,
// well-formed answer. A [Denial] is an answer, and final; a [Refusal] is no
// answer at all.
//
// [Client.Guard] protects a net/http handler, [Client.Require] any other code,
// and [Filter] a page of results. No decision outlives the request that it was
// for, unless the deployment turns on the cache in [CacheConfig].
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/valyala/bytebufferpool"
)

// DefaultTimeout is the default of [Config.Timeout].
const DefaultTimeout = time.Second

// Config is a deployment's settings. It needs Replicas, and one of SVIDDir and Source.
type Config struct {
	// Replicas holds the internal addresses of the nodes to ask, as HOST:PORT.
	// They take turns. Voters will do as well.
	Replicas []string
	// SVIDDir is a folder that "corbel svid issue" wrote. It is read for each
	// new connection, so a renewal needs no restart.
	SVIDDir string
	// Source gives the SVID and the trust bundle, in place of SVIDDir.
	Source Source
	// Timeout bounds one attempt on one node, connecting included. Keep it above
	// the nodes' --min-version-wait.
	Timeout time.Duration
	// Log gets each decision at level Info, and refusals and failing nodes at
	// Warn. Nil means [slog.Default].
	Log *slog.Logger
	// Cache is off at its zero value.
	Cache CacheConfig
}

// Client asks Corbel. It is safe for concurrent use, and a process needs only one.
type Client struct {
	replicas *replicas
	cache    *cache // nil when off
	log      *slog.Logger
	payloads bytebufferpool.Pool
}

// New returns a Client. It connects when it is first used, so a service can
// start while Corbel is away.
func New(cfg Config) (*Client, error) {
	c := &Client{log: cmp.Or(cfg.Log, slog.Default())}
	source, sourceErr := cfg.source(c.log)
	var cacheErr error
	c.cache, cacheErr = newCache(cfg.Cache)
	if err := cmp.Or(cfg.validate(), sourceErr, cacheErr); err != nil {
		return nil, fmt.Errorf("corbel: %w", err)
	}
	c.replicas = newReplicas(cfg.Replicas, source, cmp.Or(cfg.Timeout, DefaultTimeout), c.log)
	return c, nil
}

func (cfg *Config) validate() error {
	for i, address := range cfg.Replicas {
		if _, port, _ := net.SplitHostPort(address); port == "" || strings.ContainsAny(address, "/ \r\n") {
			return fmt.Errorf("the replica %q is not of the form HOST:PORT", address)
		}
		if slices.Contains(cfg.Replicas[:i], address) {
			return fmt.Errorf("the replica %s is listed twice", address)
		}
	}
	switch {
	case len(cfg.Replicas) == 0:
		return errors.New("name at least one replica")
	case cfg.Timeout < 0:
		return errors.New("the timeout is negative")
	}
	return nil
}

// Ping returns nil if some node would answer a check now, and otherwise a
// [*Refusal]. It suits a service's readiness probe.
func (c *Client) Ping(ctx context.Context) error {
	if _, refusal := c.replicas.ask(ctx, probe); refusal != nil {
		return refusal
	}
	return nil
}

// Close drops the connections. Checks under way finish, and later ones are refused.
func (c *Client) Close() { c.replicas.close() }
