// Package runtimes opens the places where tenants' commands run.
package runtimes

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/corbel-iam/corbel/internal/eval/egress"
	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/runtimes/kube"
	"github.com/corbel-iam/corbel/internal/eval/runtimes/nomad"
	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
	"github.com/corbel-iam/corbel/internal/eval/runtimes/sandbox"
)

// Options is the operator's settings. The zero value has the defaults.
type Options = sandbox.Options

// Runtimes opens runtimes. It is safe for concurrent use.
type Runtimes struct {
	local  *sandbox.Sandbox
	policy egress.Policy
	log    *slog.Logger
	// clients holds connections to clusters, by the certificates that they trust. It holds no credential.
	clients *lru.Cache[string, *http.Client]
	sweeps  *nomad.Sweeps
}

// New checks the settings, and starts nothing. Clusters are dialled only as policy permits.
func New(options Options, policy egress.Policy, log *slog.Logger) (*Runtimes, error) {
	local, err := sandbox.New(options, log)
	if err != nil {
		return nil, err
	}
	clients, err := lru.NewWithEvict(128, func(_ string, client *http.Client) { client.CloseIdleConnections() })
	if err != nil {
		return nil, err
	}
	return &Runtimes{local: local, policy: policy, log: log, clients: clients, sweeps: nomad.NewSweeps()}, nil
}

// Close releases idle connections. Jobs end with their own contexts.
func (r *Runtimes) Close() error {
	r.clients.Purge()
	return nil
}

// Open returns the runtime that spec describes, given its cluster's token. It contacts nothing.
func (r *Runtimes) Open(spec Spec, credential string) (job.Runtime, error) {
	if err := spec.Check(); err != nil {
		return nil, err
	}
	if spec.Kind == Local {
		return r.local, nil
	}
	credential = strings.TrimSpace(credential)
	if !httpguts.ValidHeaderFieldValue(credential) {
		return nil, errors.New("the runtime's secret must hold a token alone, on one line: a kubeconfig is not taken")
	}
	cluster, err := r.cluster(spec, credential)
	if err != nil {
		return nil, err
	}
	return &remote.Runtime{
		Cluster: cluster, Image: spec.Image, Credential: credential, Log: r.log,
		StartLimit: time.Duration(cmp.Or(spec.StartSeconds, 300)) * time.Second,
	}, nil
}

func (r *Runtimes) cluster(spec Spec, token string) (remote.Cluster, error) {
	client, namespace := r.client(spec.CACertificate), cmp.Or(spec.Namespace, "default")
	resources := remote.Resources{CPUMillis: cmp.Or(spec.CPUMillis, 500), MemoryMiB: cmp.Or(spec.MemoryMiB, 1024)}
	if spec.Kind == Nomad {
		return nomad.New(nomad.Config{
			Address: spec.Address, Token: token, Namespace: namespace, Resources: resources,
			Region: spec.Region, Datacenters: spec.Datacenters, Driver: cmp.Or(spec.Driver, nomad.Docker),
		}, client, r.sweeps)
	}
	return kube.New(kube.Config{
		Address: spec.Address, Token: token, Namespace: namespace, Resources: resources,
		RuntimeClass: spec.RuntimeClass, ImagePullSecret: spec.ImagePullSecret, NodeSelector: spec.NodeSelector,
	}, client)
}

// client returns one that trusts some PEM certificates, or without any the public ones.
func (r *Runtimes) client(certificates string) *http.Client {
	if client, ok := r.clients.Get(certificates); ok {
		return client
	}
	client := r.policy.Client()
	if certificates != "" {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(certificates))
		client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	r.clients.Add(certificates, client)
	return client
}
