package nomad

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/nomad/api"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
)

const (
	sweepEvery = 5 * time.Minute
	sweepTime  = 10 * time.Second
	// A sweep takes the first names in order, which are those that expire first.
	sweepSize = 100
)

// Sweeps remembers which clusters were swept lately. Nomad expires neither a variable nor
// a job that waits for a node, so what a crashed server left is removed by a later job.
type Sweeps struct {
	last *lru.Cache[[sha256.Size]byte, time.Time]
}

// NewSweeps returns a memory of no sweeps.
func NewSweeps() *Sweeps {
	last, _ := lru.New[[sha256.Size]byte, time.Time](1024) // only a size below 1 fails
	return &Sweeps{last}
}

// due notes a sweep, unless there was one lately.
func (s *Sweeps) due(config Config, now time.Time) bool {
	key := sha256.Sum256(fmt.Appendf(nil, "%q", []string{config.Address, config.Token, config.Region, config.Namespace}))
	if last, ok := s.last.Get(key); ok && now.Sub(last) < sweepEvery {
		return false
	}
	s.last.Add(key, now)
	return true
}

// sweep removes abandoned tasks. What it fails to is left for the next.
func (c *Cluster) sweep(ctx context.Context) {
	now := time.Now()
	if !c.sweeps.due(c.config, now) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sweepTime)
	defer cancel()
	names := slices.Concat(c.names(ctx, "/v1/jobs", ""), c.names(ctx, "/v1/vars", variablePrefix))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if remote.Abandoned(name, now) && c.Remove(ctx, name) != nil {
			return
		}
	}
}

// names lists the tasks that have a job, or a variable.
func (c *Cluster) names(ctx context.Context, path, prefix string) (names []string) {
	var listed []struct{ ID, Path string }
	query := api.QueryOptions{Prefix: prefix + remote.NamePrefix, PerPage: sweepSize}
	if _, err := c.api.Raw().Query(path, &listed, query.WithContext(ctx)); err != nil {
		return nil
	}
	for _, entry := range listed {
		names = append(names, strings.TrimPrefix(entry.ID+entry.Path, prefix))
	}
	return names
}
