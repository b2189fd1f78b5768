package runtimes_test

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

const (
	kubeAddress = "https://127.0.0.1:6443"
	adminToken  = "token-of-the-admin"
	// Nothing is pulled by this name: the image is imported.
	busyboxImage = "localhost/busybox:1"

	kubeconfig = `{apiVersion: v1, kind: Config, current-context: test,
contexts: [{name: test, context: {cluster: test, user: test}}], users: [{name: test, user: {token: ` + adminToken + `}}],
clusters: [{name: test, cluster: {server: "` + kubeAddress + `", certificate-authority: certs/apiserver.crt}}]}`

	containerdConfig = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + busyboxImage + `"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
disable_hugetlb_controller = true
containerd.snapshotter = "native"
cni.bin_dir = "/usr/lib/cni"
cni.conf_dir = "/run/cni.d"`

	podNetwork = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}]}`

	kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
resolvConf: ""
failSwapOn: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}`
)

var kubePrograms = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "containerd", "ctr", "runc", "busybox", "/usr/lib/cni/ptp"}

// kubeAdmin is the API of a cluster of one node, with every privilege.
type kubeAdmin struct {
	t           *testing.T
	certificate string
	client      *http.Client
}

// try returns a reply's body, and whether the request succeeded.
func (k kubeAdmin) try(method, path, yaml string) (string, bool) {
	request := testkit.Must(http.NewRequestWithContext(k.t.Context(), method, kubeAddress+path, strings.NewReader(yaml)))
	request.Header = http.Header{"Authorization": {"Bearer " + adminToken}, "Content-Type": {"application/yaml"}}
	response, err := k.client.Do(request)
	if err != nil {
		return err.Error(), false
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err == nil && response.StatusCode < http.StatusMultipleChoices
}

func (k kubeAdmin) call(method, path, yaml string) string {
	body, ok := k.try(method, path, yaml)
	if !ok {
		k.t.Errorf("%s %s: %s", method, path, body)
	}
	return body
}

func (k kubeAdmin) await(path, text string) {
	k.t.Helper()
	eventually(k.t, path+" has "+text, func() bool {
		body, ok := k.try(http.MethodGet, path, "")
		return ok && strings.Contains(body, text)
	})
}

func startKubernetes(t *testing.T) kubeAdmin {
	key := x509.MarshalPKCS1PrivateKey(testkit.Must(rsa.GenerateKey(rand.Reader, 2048)))
	write(t, "accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: key})))
	write(t, "tokens.csv", adminToken+",admin,admin,system:masters\n")
	write(t, "kubeconfig", kubeconfig)
	write(t, "kubelet.yaml", kubeletConfig)
	write(t, "containerd.toml", containerdConfig)
	write(t, "/run/cni.d/pods.conflist", podNetwork)
	start := func(line string) { daemon(t, strings.Fields(line)[0], strings.Fields(line)[1:]...) }

	start("etcd --data-dir /var/lib/etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379")
	start(`kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1
		--endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24 --cert-dir certs --token-auth-file tokens.csv
		--authorization-mode RBAC --kubelet-preferred-address-types Hostname --service-account-issuer test
		--service-account-key-file accounts.key --service-account-signing-key-file accounts.key`)
	start("containerd --config containerd.toml")
	write(t, "busybox.tar", busyboxArchive(t))
	eventually(t, "containerd has the image", func() bool {
		return exec.CommandContext(t.Context(), "ctr", "--namespace", "k8s.io", "images", "import", "--snapshotter", "native", "busybox.tar").Run() == nil
	})

	admin, roots := kubeAdmin{t: t}, x509.NewCertPool()
	eventually(t, "the API server has its certificate", func() bool {
		text, _ := os.ReadFile("certs/apiserver.crt")
		admin.certificate = string(text)
		return roots.AppendCertsFromPEM(text)
	})
	admin.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	admin.await("/readyz", "ok")
	const component = " --kubeconfig kubeconfig --leader-elect=false --secure-port 0 --kube-api-qps 200 --kube-api-burst 200"
	start("kube-controller-manager --controllers job,serviceaccount,garbagecollector,nodelifecycle" + component)
	start("kube-scheduler" + component)
	// A node's address may not be a loopback one.
	execute(t, "ip", "address", "add", "10.87.0.1/32", "dev", "lo")
	start("kubelet --kubeconfig kubeconfig --config kubelet.yaml --hostname-override localhost --node-ip 10.87.0.1")
	admin.await("/api/v1/nodes/localhost", "KubeletReady")
	return admin
}

// busyboxArchive returns an image of busybox alone, as docker save would write it.
func busyboxArchive(t *testing.T) string {
	type entry struct {
		tar.Header
		content string
	}
	archive := func(entries ...entry) string {
		var buffer bytes.Buffer
		w := tar.NewWriter(&buffer)
		for _, e := range entries {
			e.Mode, e.Size = 0o755, int64(len(e.content))
			testkit.OK(t, w.WriteHeader(&e.Header))
			testkit.Must(io.WriteString(w, e.content))
		}
		testkit.OK(t, w.Close())
		return buffer.String()
	}
	file := func(name, content string) entry { return entry{tar.Header{Name: name}, content} }
	files := []entry{file("bin/", ""), file("bin/busybox", string(testkit.Must(os.ReadFile("busybox"))))}
	for applet := range strings.FieldsSeq("sh base64 cat cmp env head id ls mkdir mkfifo printf sleep tail touch wc yes") {
		files = append(files, entry{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"})
	}
	layer := archive(files...)
	return archive(file("layer.tar", layer),
		file("config.json", fmt.Sprintf(`{"architecture": %q, "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "1d"]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256([]byte(layer)))),
		file("manifest.json", `[{"Config": "config.json", "RepoTags": ["`+busyboxImage+`"], "Layers": ["layer.tar"]}]`))
}
