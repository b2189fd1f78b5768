package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/renameio/v2"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/corbel-iam/corbel/internal/testkit"
)

// kubelet runs the StatefulSets of a real API server. A container is its command in bubblewrap, with the
// manifest's user, environment and mounts. A pod's address is one on loopback, which stands in for 0.0.0.0.
type kubelet struct {
	t    *testing.T
	dir  string
	pods map[string]*pod
	// sources is the data of each ConfigMap and Secret.
	sources map[string]map[string]string
}

func startKubelet(t *testing.T) *kubelet {
	k := &kubelet{t: t, dir: t.TempDir(), pods: make(map[string]*pod), sources: make(map[string]map[string]string)}
	key := x509.MarshalPKCS1PrivateKey(testkit.Must(rsa.GenerateKey(rand.Reader, 2048)))
	k.write("accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: key})))
	k.write("tokens.csv", "admin,admin,admin,system:masters\n")
	spawn(t, "etcd", "--data-dir", k.dir+"/etcd", "--unsafe-no-fsync")
	spawn(t, "kube-apiserver", strings.Fields(strings.ReplaceAll(`--etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1
		--advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24 --authorization-mode RBAC
		--cert-dir DIR --token-auth-file DIR/tokens.csv --service-account-issuer test
		--service-account-key-file DIR/accounts.key --service-account-signing-key-file DIR/accounts.key`, "DIR", k.dir))...).awaitLine("Serving securely")
	testkit.Eventually(t, "the API server is ready", func() bool { return k.command("get", "--raw", "/readyz").Run() == nil })
	return k
}

func (k *kubelet) command(args ...string) *exec.Cmd {
	return exec.CommandContext(k.t.Context(), "kubectl", append([]string{"--kubeconfig", os.DevNull, "--server", "https://127.0.0.1:6443", "--token", "admin",
		"--certificate-authority", k.dir + "/apiserver.crt", "--cache-dir", k.dir + "/cache", "--namespace", "corbel"}, args...)...)
}

func (k *kubelet) kubectl(args ...string) string {
	k.t.Helper()
	return printed(k.t, "kubectl", k.command(args...).Args[1:]...)
}

func kubeList[List any](k *kubelet, kind string) (list List) {
	testkit.OK(k.t, json.Unmarshal([]byte(k.kubectl("get", kind, "--output", "json")), &list))
	return list
}

func (k *kubelet) write(path, text string) {
	path = filepath.Join(k.dir, path)
	testkit.OK(k.t, os.MkdirAll(filepath.Dir(path), 0o755))
	testkit.OK(k.t, renameio.WriteFile(path, []byte(text), 0o644, renameio.WithStaticPermissions(0o644)))
}

// schedule makes the pods, and gives names to those that a headless Service would name before they are ready.
func (k *kubelet) schedule() {
	hosts := []byte("127.0.0.1 localhost kubernetes.default.svc\n")
	services := kubeList[core.ServiceList](k, "services").Items
	for _, set := range kubeList[apps.StatefulSetList](k, "statefulsets").Items {
		if set.Spec.PodManagementPolicy != apps.ParallelPodManagement {
			k.t.Fatalf("the pods of %s would wait for each other", set.Name)
		}
		named := slices.ContainsFunc(services, func(s core.Service) bool {
			return s.Name == set.Spec.ServiceName && s.Spec.ClusterIP == core.ClusterIPNone && s.Spec.PublishNotReadyAddresses &&
				labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(set.Spec.Template.Labels))
		})
		for i := range *set.Spec.Replicas {
			p := &pod{kubelet: k, name: fmt.Sprint(set.Name, "-", i), address: fmt.Sprint("127.0.1.", len(k.pods)+1), spec: set.Spec.Template.Spec}
			if k.pods[p.name] = p; named {
				hosts = fmt.Appendf(hosts, "%s %s.%s\n", p.address, p.name, set.Spec.ServiceName)
			}
		}
		if account := set.Spec.Template.Spec.ServiceAccountName; account != "" {
			k.write(account+"/token", strings.TrimSpace(k.kubectl("create", "token", account)))
			k.write(account+"/ca.crt", readText(k.dir+"/apiserver.crt"))
			k.write(account+"/namespace", set.Namespace)
		}
	}
	k.write("hosts", string(hosts))
	for _, config := range kubeList[core.ConfigMapList](k, "configmaps").Items {
		k.keep(config.Name, config.Data)
	}
}

// project brings the Secrets' volumes up to date, and reports whether all have data.
func (k *kubelet) project() bool {
	secrets := kubeList[core.SecretList](k, "secrets").Items
	for _, secret := range secrets {
		data := make(map[string]string)
		for key, value := range secret.Data {
			data[key] = string(value)
		}
		k.keep(secret.Name, data)
	}
	return !slices.ContainsFunc(secrets, func(s core.Secret) bool { return len(s.Data) == 0 })
}

// keep writes svid.pem after the other files of its SVID, since a kubelet shows them all at once.
func (k *kubelet) keep(name string, data map[string]string) {
	k.sources[name] = data
	if len(data) == 0 {
		testkit.OK(k.t, os.RemoveAll(filepath.Join(k.dir, "sources", name)))
	}
	testkit.OK(k.t, os.MkdirAll(filepath.Join(k.dir, "sources", name), 0o755))
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(data))) {
		k.write(filepath.Join("sources", name, key), data[key])
	}
}

// startAll starts the pods that are not running, and waits for every readiness probe.
func (k *kubelet) startAll() {
	for _, p := range k.pods {
		if p.containers == nil {
			p.start()
		}
	}
	for _, p := range k.pods {
		main := p.spec.Containers[0]
		for _, probe := range []*core.Probe{main.StartupProbe, main.LivenessProbe, main.ReadinessProbe} {
			port := main.Ports[slices.IndexFunc(main.Ports, func(port core.ContainerPort) bool { return port.Name == probe.HTTPGet.Port.StrVal })]
			c := &client{k.t, &http.Transport{DisableKeepAlives: true}, fmt.Sprintf("http://%s:%d", p.address, port.ContainerPort)}
			testkit.Eventually(k.t, p.name+" passes "+probe.HTTPGet.Path, func() bool {
				r, err := c.try(get, probe.HTTPGet.Path, "")
				return err == nil && r.status == http.StatusOK
			})
		}
	}
}

type pod struct {
	*kubelet
	name, address string
	spec          core.PodSpec
	containers    []*process
}

// volume returns a volume's folder. One that can be written belongs to root, and to the pod's fsGroup.
func (p *pod) volume(name string) string {
	for _, v := range p.spec.Volumes {
		if v.Name == name && v.ConfigMap != nil {
			return filepath.Join(p.dir, "sources", v.ConfigMap.Name)
		} else if v.Name == name && v.Secret != nil {
			return filepath.Join(p.dir, "sources", v.Secret.SecretName)
		}
	}
	dir := filepath.Join(p.dir, p.name, name)
	testkit.OK(p.t, os.MkdirAll(dir, 0o755))
	testkit.OK(p.t, os.Chown(dir, 0, int(*p.spec.SecurityContext.FSGroup)))
	testkit.OK(p.t, os.Chmod(dir, 0o775|os.ModeSetgid))
	return dir
}

func (p *pod) start() {
	for _, c := range p.spec.Containers {
		env := map[string]string{"PATH": "/opt:/usr/bin:/bin", "KUBERNETES_SERVICE_PORT": "6443", "GORACE": os.Getenv("GORACE")}
		expanded := func(text string) string {
			return regexp.MustCompile(`\$\(\w+\)`).ReplaceAllStringFunc(text, func(name string) string { return env[name[2:len(name)-1]] })
		}
		for _, from := range c.EnvFrom {
			if from.ConfigMapRef != nil {
				maps.Copy(env, p.sources[from.ConfigMapRef.Name])
			} else {
				maps.Copy(env, p.sources[from.SecretRef.Name])
			}
		}
		for _, v := range c.Env {
			if env[v.Name] = expanded(v.Value); v.ValueFrom != nil && v.ValueFrom.FieldRef.FieldPath == "metadata.name" {
				env[v.Name] = p.name
			}
		}
		args := strings.Fields("bwrap --unshare-pid --as-pid-1 --clearenv --proc /proc --dev /dev --dir /etc --chdir /")
		for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"} {
			args = append(args, "--ro-bind-try", dir, dir)
		}
		args = append(args, "--ro-bind", filepath.Dir(testkit.Must(exec.LookPath("corbel"))), "/opt", "--ro-bind", p.dir+"/hosts", "/etc/hosts")
		mount := func(how, from, to string) { args = append(args, "--dir", filepath.Dir(to), how, from, to) }
		if account := p.spec.ServiceAccountName; account != "" {
			mount("--ro-bind", filepath.Join(p.dir, account), "/var/run/secrets/kubernetes.io/serviceaccount")
		}
		for _, m := range c.VolumeMounts {
			mount(map[bool]string{true: "--ro-bind", false: "--bind"}[m.ReadOnly], p.volume(m.Name), m.MountPath)
		}
		for name, value := range env {
			args = append(args, "--setenv", name, strings.ReplaceAll(value, "0.0.0.0", p.address))
		}
		user := p.spec.SecurityContext
		args = append(args, "--remount-ro", "/", "setpriv", "--reuid", fmt.Sprint(*user.RunAsUser), "--regid", fmt.Sprint(*user.RunAsGroup), "--clear-groups")
		for _, word := range c.Command {
			args = append(args, expanded(word))
		}
		container := spawn(p.t, "setsid", args...)
		p.t.Cleanup(func() { _ = syscall.Kill(-container.cmd.Process.Pid, syscall.SIGKILL) }) // it may have ended
		p.containers = append(p.containers, container)
	}
}

// stop expects every container to end at SIGTERM, though each is the first process of its namespace.
func (p *pod) stop() {
	for _, c := range p.containers {
		testkit.OK(p.t, syscall.Kill(-c.cmd.Process.Pid, syscall.SIGTERM))
		testkit.Eventually(p.t, p.name+" stops", func() bool { return !c.running() })
	}
	p.containers = nil
}

func (p *pod) corbel(args ...string) string {
	p.t.Helper()
	return printed(p.t, "corbel", append(args, "--data", p.data())...)
}

func (p *pod) data() string { return filepath.Join(p.volume("data"), "data") }
