package runtimes_test

import (
	"encoding/json/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/internal/eval/egress"
	"github.com/corbel-iam/corbel/internal/eval/runtimes"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestSpecCheck(t *testing.T) {
	const k8s, nomad = `"kind":"k8s","address":"https://a.example"`, `"kind":"nomad","address":"http://a.example:4646/"`
	for fields, want := range map[string]string{
		`"kind":"local"`:                                    "",
		k8s + `,"image":"a/b:1@sha256:00"`:                  "",
		nomad + `,"driver":"exec"`:                          "",
		`"kind":"docker"`:                                   "none of local, nomad and k8s",
		`"kind":"local","credentialSecret":"s","image":"i"`: "a local runtime takes no credentialSecret, image",
		k8s + `,"driver":"exec"`:                            "a k8s runtime takes no driver",
		nomad + `,"runtimeClass":"gvisor"`:                  "a nomad runtime takes no runtimeClass",
		`"kind":"k8s"`:                                      "address must be",
		`"kind":"nomad","address":"unix:///a.sock"`:         "address must be",
		`"kind":"k8s","address":"https://u:p@a.example"`:    "no user, password",
		`"kind":"nomad","address":"https://a.example/v1"`:   "takes no path",
		k8s + `,"caCertificate":"/etc/ca.pem"`:              "no PEM certificate",
		k8s + `,"caCertificate":"BEGIN EC PRIVATE KEY"`:     "private key",
		nomad + `,"caCertificate":"x"`:                      "needs an https address",
		nomad + `,"namespace":"*"`:                          "namespace must be",
		nomad + `,"driver":"java"`:                          "none of docker",
		nomad + `,"image":"${meta.x}"`:                      "not the name of an image",
		k8s + `,"memoryMiB":-1`:                             "negative",
	} {
		var spec runtimes.Spec
		testkit.OK(t, json.Unmarshal([]byte("{"+fields+"}"), &spec, json.RejectUnknownMembers(true)))
		if err := spec.Check(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}

func TestFlags(t *testing.T) {
	for flag, want := range map[string]string{
		"--sandbox-folders=" + t.TempDir():                        "",
		"--sandbox-folders=" + filepath.Join(t.TempDir(), "none"): "no such file",
		"--sandbox-folders=spec.go":                               "not a folder",
		"--sandbox-folders=/":                                     "name a narrower folder",
		"--sandbox-folders=/proc/1":                               "name a narrower folder",
		"--sandbox-hosts=a.example,https://b.example":             `--sandbox-hosts: "https://b.example" is neither`,
	} {
		var options runtimes.Options
		testkit.Must(kong.Must(&options).Parse([]string{flag}))
		if _, err := runtimes.New(options, egress.Policy{}, testkit.Quiet); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flag, err, want)
		}
	}
}
