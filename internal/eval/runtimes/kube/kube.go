// Package kube runs tasks as Kubernetes Jobs.
//
// It uses client-go's REST client with the core and batch types alone: the typed
// clients would link every API group, and register each whenever the program starts.
package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"github.com/go-logr/logr"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
)

// Config is a cluster, and how tasks run on it.
type Config struct {
	Address, Token  string
	Namespace       string
	RuntimeClass    string
	ImagePullSecret string
	NodeSelector    map[string]string
	Resources       remote.Resources
}

// Cluster is a remote.Cluster.
type Cluster struct {
	config      Config
	core, batch *rest.RESTClient
}

var codecs = sync.OnceValues(func() (runtime.NegotiatedSerializer, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(core.AddToScheme, batch.AddToScheme)
	err := builder.AddToScheme(scheme)
	return jsonOnly{serializer.NewCodecFactory(scheme).WithoutConversion()}, err
})

// jsonOnly keeps a tenant's cluster from choosing a format: with aliases, a small reply in YAML decodes to gigabytes.
type jsonOnly struct{ runtime.NegotiatedSerializer }

func (j jsonOnly) SupportedMediaTypes() []runtime.SerializerInfo {
	info, _ := runtime.SerializerInfoForMediaType(j.NegotiatedSerializer.SupportedMediaTypes(), runtime.ContentTypeJSON)
	return []runtime.SerializerInfo{info}
}

// New returns a cluster that is reached only through client. There is no kubeconfig
// and no rest.Config, so no plugin is run and no file or credential of the server's is read.
func New(config Config, client *http.Client) (*Cluster, error) {
	base, err := url.Parse(config.Address)
	if err != nil {
		return nil, err
	}
	serializer, err := codecs()
	if err != nil {
		return nil, err
	}
	bearer := ""
	if config.Token != "" {
		bearer = "Bearer " + config.Token
	}
	client = remote.Client(client, "Authorization", bearer)
	open := func(root string, group schema.GroupVersion) (*rest.RESTClient, error) {
		content := rest.ClientContentConfig{ContentType: runtime.ContentTypeJSON, GroupVersion: group, Negotiator: runtime.NewClientNegotiator(serializer, group)}
		return rest.NewRESTClient(base, rest.DefaultVersionedAPIPath(root, group), content, nil, client)
	}
	c := &Cluster{config: config}
	if c.core, err = open("/api", core.SchemeGroupVersion); err != nil {
		return nil, err
	}
	c.batch, err = open("/apis", batch.SchemeGroupVersion)
	return c, err
}

// on directs a request to a resource in the cluster's namespace. The client waits out a 429, within
// its timeout; the library would sleep for as long as any Retry-After says.
func (c *Cluster) on(request *rest.Request, resource string) *rest.Request {
	return request.Namespace(c.config.Namespace).Resource(resource).WarningHandlerWithContext(rest.NoWarnings{}).MaxRetries(0)
}

// do sends a request. The library would log what a tenant's cluster answers to the server's standard error.
func do(ctx context.Context, request *rest.Request) rest.Result {
	return request.Do(logr.NewContext(ctx, logr.Discard()))
}

// Submit implements remote.Cluster. The Job comes first so that it owns the
// Secrets from their start, and no crash leaves one behind. Its pod waits for them.
func (c *Cluster) Submit(ctx context.Context, task remote.Task) error {
	if task.Image == "" {
		return remote.ErrNoImage
	}
	secrets, volume := pack(task)
	var created batch.Job
	if err := do(ctx, c.on(c.batch.Post(), "jobs").Body(c.job(task, volume))).Into(&created); err != nil {
		return err
	}
	for _, secret := range secrets {
		secret.OwnerReferences = []meta.OwnerReference{{APIVersion: batch.SchemeGroupVersion.String(), Kind: "Job", Name: task.Name, UID: created.UID}}
		if err := do(remote.Bulk(ctx), c.on(c.core.Post(), "secrets").Body(secret)).Error(); err != nil {
			return fmt.Errorf("storing its files in a Secret: %w", err)
		}
	}
	return nil
}

// Printed implements remote.Cluster.
func (c *Cluster) Printed(ctx context.Context, pod string) (string, error) {
	result := do(remote.Bulk(ctx), c.on(c.core.Get(), "pods").Name(pod).SubResource("log").Param("container", container))
	if err := result.Error(); err != nil {
		return "", err
	}
	printed, err := result.Raw()
	return string(printed), err
}

// Remove implements remote.Cluster. The cluster's garbage collector deletes the pod and the Secrets.
func (c *Cluster) Remove(ctx context.Context, name string) error {
	request := c.on(c.batch.Delete(), "jobs").Name(name).Param("propagationPolicy", string(meta.DeletePropagationBackground))
	if err := do(ctx, request).Error(); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
