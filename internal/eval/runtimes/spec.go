package runtimes

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/remote"
)

// The kinds of runtime.
const (
	Local      = "local"
	Nomad      = "nomad"
	Kubernetes = "k8s"
)

// Spec is a runtime as a tenant registers it. It never holds a secret.
type Spec struct {
	Kind             string `json:"kind" enum:"local,nomad,k8s" doc:"Where jobs run: in the server's sandbox, or on the workspace's own cluster. local takes no other field."`
	Address          string `json:"address,omitzero" maxLength:"2048" doc:"URL of the cluster's API, such as https://nomad.example.com:4646."`
	CredentialSecret string `json:"credentialSecret,omitzero" maxLength:"128" doc:"Name of the secret that holds the cluster's token."`
	CACertificate    string `json:"caCertificate,omitzero" maxLength:"65536" doc:"PEM certificates to trust for the address, in place of the public ones."`
	Namespace        string `json:"namespace,omitzero" maxLength:"128" doc:"Namespace that jobs run in; default if left out."`
	Image            string `json:"image,omitzero" maxLength:"512" doc:"Image for harnesses that name none."`
	CPUMillis        int    `json:"cpuMillis,omitzero" minimum:"0" maximum:"1000000" doc:"Processor that a job reserves: thousandths of a core on k8s, MHz on nomad; 500 if left out."`
	MemoryMiB        int    `json:"memoryMiB,omitzero" minimum:"0" maximum:"16777216" doc:"Most memory for a job; 1024 if left out."`
	StartSeconds     int    `json:"startSeconds,omitzero" minimum:"0" maximum:"3600" doc:"How long a job may wait for a node and its image; 300 if left out."`

	Driver      string   `json:"driver,omitzero" enum:"docker,exec,raw_exec" doc:"nomad only: the task driver; docker if left out."`
	Region      string   `json:"region,omitzero" maxLength:"128" doc:"nomad only: the region; the addressed agent's if left out."`
	Datacenters []string `json:"datacenters,omitzero" maxItems:"32" doc:"nomad only: where jobs may be placed; anywhere if left out."`

	RuntimeClass    string            `json:"runtimeClass,omitzero" maxLength:"253" doc:"k8s only: the RuntimeClass of jobs, such as gvisor."`
	ImagePullSecret string            `json:"imagePullSecret,omitzero" maxLength:"253" doc:"k8s only: the cluster's Secret that images are pulled with."`
	NodeSelector    map[string]string `json:"nodeSelector,omitzero" maxProperties:"32" doc:"k8s only: labels that a job's node must have."`
}

var (
	namespaceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	drivers       = []string{"", "docker", "exec", "raw_exec"}
)

// Check returns what is wrong with s, in words for the tenant. It contacts nothing.
func (s Spec) Check() error {
	if !slices.Contains([]string{Local, Nomad, Kubernetes}, s.Kind) {
		return fmt.Errorf("kind %q is none of local, nomad and k8s", s.Kind)
	}
	if stray := s.strayFields(); len(stray) > 0 {
		return fmt.Errorf("a %s runtime takes no %s", s.Kind, strings.Join(stray, ", "))
	}
	if s.Kind == Local {
		return nil
	}
	address, err := url.Parse(s.Address)
	switch {
	case err != nil || address.Hostname() == "" || address.Scheme != "https" && address.Scheme != "http":
		return errors.New("address must be the URL of the cluster's API, such as https://cluster.example.com:6443")
	case address.User != nil || strings.ContainsAny(s.Address, "?#"):
		return errors.New("address takes no user, password, query or fragment: name the token's secret in credentialSecret")
	case s.CACertificate != "" && address.Scheme != "https":
		return errors.New("caCertificate needs an https address")
	case strings.Contains(s.CACertificate, "PRIVATE KEY"):
		return errors.New("caCertificate holds a private key: give only certificates")
	case s.CACertificate != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(s.CACertificate)):
		return errors.New("caCertificate holds no PEM certificate")
	case s.Namespace != "" && !namespaceName.MatchString(s.Namespace):
		return errors.New("namespace must be made of letters, digits, - and _")
	case s.Kind == Nomad && strings.Trim(address.Path, "/") != "":
		return errors.New("a nomad address takes no path")
	case !slices.Contains(drivers, s.Driver):
		return fmt.Errorf("driver %q is none of docker, exec and raw_exec", s.Driver)
	case min(s.CPUMillis, s.MemoryMiB, s.StartSeconds) < 0:
		return errors.New("cpuMillis, memoryMiB and startSeconds cannot be negative")
	}
	return remote.CheckImage(s.Image)
}

// strayFields returns the fields that are set and mean nothing to s's kind.
func (s Spec) strayFields() []string {
	local, notNomad, notKubernetes := s.Kind == Local, s.Kind != Nomad, s.Kind != Kubernetes
	stray := map[string]bool{
		"address":          local && s.Address != "",
		"credentialSecret": local && s.CredentialSecret != "",
		"caCertificate":    local && s.CACertificate != "",
		"namespace":        local && s.Namespace != "",
		"image":            local && s.Image != "",
		"cpuMillis":        local && s.CPUMillis != 0,
		"memoryMiB":        local && s.MemoryMiB != 0,
		"startSeconds":     local && s.StartSeconds != 0,
		"driver":           notNomad && s.Driver != "",
		"region":           notNomad && s.Region != "",
		"datacenters":      notNomad && len(s.Datacenters) > 0,
		"runtimeClass":     notKubernetes && s.RuntimeClass != "",
		"imagePullSecret":  notKubernetes && s.ImagePullSecret != "",
		"nodeSelector":     notKubernetes && len(s.NodeSelector) > 0,
	}
	maps.DeleteFunc(stray, func(_ string, set bool) bool { return !set })
	return slices.Sorted(maps.Keys(stray))
}
