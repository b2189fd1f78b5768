package client_test

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/corbel-iam/corbel/client"
)

// The examples run against a real server that holds examples/cloud.yaml.
func Example() {
	corbel, err := client.New(client.Config{Replicas: replicas, SVIDDir: svidDir})
	if err != nil {
		log.Fatal(err)
	}
	defer corbel.Close()

	milo := client.Token(tokenOf("milo"))
	for _, project := range []string{"web", "billing"} {
		err := corbel.Require(context.Background(), milo, client.Project(project), "compute:servers:delete")
		if denial, ok := errors.AsType[*client.Denial](err); ok {
			fmt.Println(project, "is denied:", denial.Reason)
		} else if err != nil {
			fmt.Println(project, "has no answer:", err)
		} else {
			fmt.Println(project, "is allowed")
		}
	}
	// Output:
	// web is allowed
	// billing is denied: no_grant
}

func ExampleFilter() {
	corbel, err := client.New(client.Config{Replicas: replicas, SVIDDir: svidDir})
	if err != nil {
		log.Fatal(err)
	}
	defer corbel.Close()

	type server struct{ name, project string }
	page := []server{{"shop", "web"}, {"ledger", "billing"}, {"preview", "web-staging"}}
	visible, err := client.Filter(context.Background(), corbel, client.Token(tokenOf("milo")), "compute:servers:show", page,
		func(s server) client.Target { return client.Project(s.project) })
	fmt.Println(visible, err)
	// Output: [{shop web} {preview web-staging}] <nil>
}

func ExampleClient_Guard() {
	corbel, err := client.New(client.Config{Replicas: replicas, SVIDDir: svidDir})
	if err != nil {
		log.Fatal(err)
	}
	defer corbel.Close()

	projectOf := map[string]string{"shop": "web", "ledger": "billing"}
	owner := func(r *http.Request) (client.Target, error) {
		if project, ok := projectOf[r.PathValue("name")]; ok {
			return client.Project(project), nil
		}
		return client.Target{}, client.ErrNotFound
	}
	destroy := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	mux := http.NewServeMux()
	mux.Handle("DELETE /servers/{name}", corbel.Guard("compute:servers:delete", owner)(destroy))

	for _, name := range []string{"shop", "ledger"} {
		r, w := httptest.NewRequestWithContext(context.Background(), http.MethodDelete, "/servers/"+name, nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+tokenOf("milo"))
		r.Header.Set(client.TargetHeader, `project="web"`) // the owner wins over it
		mux.ServeHTTP(w, r)
		fmt.Println(name, w.Code)
	}
	// Output:
	// shop 204
	// ledger 403
}

func ExampleWithMinVersion() {
	corbel, err := client.New(client.Config{Replicas: replicas, SVIDDir: svidDir})
	if err != nil {
		log.Fatal(err)
	}
	defer corbel.Close()

	reply := apply(`{"kind":"user","id":"lena","name":"lena","domain_id":"globex"}`,
		`{"kind":"grant","actor":"user:lena","role_id":"reader","target":"project:lab"}`)
	var written struct {
		Version client.Version `json:"version"`
	}
	if err = json.Unmarshal(reply, &written); err == nil {
		ctx := client.WithMinVersion(context.Background(), written.Version)
		err = corbel.Require(ctx, client.Token(tokenOf("lena")), client.Project("lab"), "compute:servers:list")
	}
	fmt.Println(err)
	// Output: <nil>
}
