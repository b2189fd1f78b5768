// Package nomad runs tasks as Nomad batch jobs.
package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/hashicorp/nomad/api"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
)

// Config is a cluster, and how tasks run on it.
type Config struct {
	Address, Token    string
	Region, Namespace string
	Datacenters       []string
	Driver            string
	Resources         remote.Resources
}

// Cluster is a remote.Cluster.
type Cluster struct {
	config Config
	api    *api.Client
	sweeps *Sweeps
}

// New returns a cluster that is reached only through client. Nothing comes from the server's
// environment: the library reads NOMAD_ADDR only for want of an address, and the rest never.
func New(config Config, client *http.Client, sweeps *Sweeps) (*Cluster, error) {
	nomad, err := api.NewClient(&api.Config{
		Address:    config.Address,
		Region:     config.Region,
		Namespace:  config.Namespace,
		HttpClient: remote.Client(client, "X-Nomad-Token", config.Token),
	})
	return &Cluster{config, nomad, sweeps}, err
}

func reading(ctx context.Context) *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }
func writing(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }

// Submit implements remote.Cluster.
func (c *Cluster) Submit(ctx context.Context, task remote.Task) error {
	if c.config.Driver == Docker && task.Image == "" {
		return remote.ErrNoImage
	}
	if task.Exports != "" {
		if _, _, err := c.api.Variables().Create(variable(task), writing(ctx)); err != nil {
			return fmt.Errorf("storing its environment in a Nomad variable: %w", err)
		}
	}
	if _, _, err := c.api.Jobs().Register(c.job(task), writing(ctx)); err != nil {
		return err
	}
	c.sweep(ctx)
	return nil
}

// Printed implements remote.Cluster. It asks the cluster's address, where
// the library's own call would dial the node, with the token.
func (c *Cluster) Printed(ctx context.Context, allocation string) (string, error) {
	path := "/v1/client/fs/logs/" + url.PathEscape(allocation) + "?type=stdout&plain=true&task=" + mainTask
	return remote.ReadAll(c.api.Raw().Response(path, reading(remote.Bulk(ctx))))
}

// Remove implements remote.Cluster.
func (c *Cluster) Remove(ctx context.Context, name string) error {
	// This deletes an ended task's files from its node now. Failing that, the node does in its own time.
	if allocation, _ := c.allocation(ctx, name); allocation != nil && ended(allocation) {
		_ = c.api.Allocations().GC(&api.Allocation{ID: url.PathEscape(allocation.ID)}, reading(ctx))
	}
	_, _, jobErr := c.api.Jobs().Deregister(name, true, writing(ctx))
	_, variableErr := c.api.Variables().Delete(variablePath(name), writing(ctx))
	return cmp.Or(unlessAbsent(jobErr), unlessAbsent(variableErr))
}

func unlessAbsent(err error) error {
	if reply, ok := errors.AsType[api.UnexpectedResponseError](err); ok && reply.StatusCode() == http.StatusNotFound {
		return nil
	}
	return err
}
