package runtimes_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// A tenant's address may be any server at all.
func TestAnAddressThatIsNoCluster(t *testing.T) {
	const token = "token-of-the-tenant"
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer other.Close()
	for want, handler := range map[string]http.HandlerFunc{
		"***": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.Header.Get("Authorization")+r.Header.Get("X-Nomad-Token")+strings.Repeat(".", 1<<16), http.StatusForbidden)
		},
		"a redirect may not": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		},
		"too large": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			endless := gzip.NewWriter(w)
			for err := error(nil); err == nil; err = endless.Flush() {
				_, _ = io.WriteString(endless, strings.Repeat(" ", 1<<16))
			}
		},
		"too many values": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"items":[`+strings.Repeat("{},", 20_000)+"{}]}")
		},
		"the job": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("X-Nomad-Index", "1")
			w.Header().Set("X-Nomad-LastContact", "0")
			if r.Method == http.MethodGet {
				fmt.Fprint(w, map[bool]string{true: `{"items":[null,null]}`, false: `[null,null]`}[strings.HasPrefix(r.URL.Path, "/api")])
			} else {
				fmt.Fprint(w, "null")
			}
		},
	} {
		server := httptest.NewServer(handler)
		for _, kind := range []string{runtimes.Nomad, runtimes.Kubernetes} {
			runtime := open(t, runtimes.Options{}, runtimes.Spec{Kind: kind, Address: server.URL, Image: "i", StartSeconds: 1}, token+"\n")
			text := refusal(t, runtime, job.Job{})
			if !strings.Contains(text, want) || strings.Contains(text, token) || len(text) > 1<<10 {
				t.Errorf("%s: got %.2000q, want %q", kind, text, want)
			}
		}
		server.Close()
	}
}

func TestAClusterIsReadOnlyAsJSON(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		fmt.Fprint(w, "metadata: {uid: u}")
	}))
	defer server.Close()
	runtime := open(t, runtimes.Options{}, runtimes.Spec{Kind: runtimes.Kubernetes, Address: server.URL, Image: "i", StartSeconds: 1}, "")
	contains(t, refusal(t, runtime, job.Job{}), "did not take the job: serializer for application/yaml")
}

func TestAKubeconfigIsNoCredential(t *testing.T) {
	all := testkit.Must(runtimes.New(runtimes.Options{}, loopback, testkit.Quiet))
	_, err := all.Open(runtimes.Spec{Kind: runtimes.Kubernetes, Address: kubeAddress}, kubeconfig)
	contains(t, fmt.Sprint(err), "a kubeconfig is not taken")
}
