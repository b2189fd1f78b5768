package console

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/casefile"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// kind describes a registry to its pages.
type kind struct {
	One, Many, About string
	// Example is what its form starts with.
	Example string
}

func (c *Console) addRegistries() {
	c.addRegistry(tenantapi.Harnesses, "A harness turns a task into an output: a command in a sandbox, or a service of yours.",
		"id: my-agent\nversion: 1.0.0\nkind: command\ncommand: printf %s {{task}} | wc -w\n")
	c.addRegistry(tenantapi.Datasets, "A dataset is the cases that any harness can be scored on.",
		"id: capitals\nversion: 1.0.0\ngrader: {kind: contains, ignoreCase: true}\ncases:\n  - {id: fr, task: \"The capital of France?\", expected: Paris}\n")
	c.addRegistry(tenantapi.Judges, "A judge scores outputs by a rubric, with a model or with another harness.",
		"id: helpful\nversion: 1.0.0\nkind: model\nprovider: openai\nmodel: MODEL\napiKeySecret: openai\nrubric: The answer is correct, and to the point.\n")
	c.addRegistry(tenantapi.Runtimes, "A runtime is where commands run. With none, they run in this server's sandbox.",
		"id: cluster\nversion: 1.0.0\nkind: k8s\naddress: https://k8s.example.com\ncredentialSecret: cluster-token\nimage: busybox\n")
	c.addUpload()
}

type registryList struct {
	kind
	route.Listing[eval.Entry]
}

type registryEntry struct {
	kind
	eval.Entry
	Version, Description string
	// Text is the spec, or Cases a page of a dataset.
	Text  string
	Cases route.Listing[spec.Case]
}

type registration struct {
	kind
	Text string
}

func (c *Console) addRegistry[S spec.Spec](r tenantapi.Registry[S], about, example string) {
	k, path := kind{r.Kind, r.Plural, about, example}, inWorkspace+"/"+r.Plural
	c.page(path, "registry", func(v *visit) (registryList, error) {
		list, err := v.call(r.List, eval.EntryQuery{Search: v.search(), Paging: v.paging()})
		return registryList{k, list}, err
	})
	c.page(path+"/{id}", "spec", func(v *visit) (registryEntry, error) { return v.loadEntry(r, k) })

	// No id is "-", so this is no spec's page.
	form := c.page(path+"/-/new", "register", func(v *visit) (registration, error) {
		f := registration{k, cmp.Or(typed(v.R.PostFormValue("spec")), example)}
		if err := v.require(r.Register.Operation); err != nil || v.Problem != nil {
			return f, err
		}
		if from := v.Asked("from"); from != "" && v.R.Method == http.MethodGet {
			value, err := v.call(r.Get, spec.ParseRef(from))
			f.Text = indented(value)
			return f, err
		}
		return f, nil
	})
	c.action(path+"/-/new", form, func(v *visit) error {
		var value S
		if err := spec.DecodePasted([]byte(v.Field("spec")), &value); err != nil {
			return problem.New(problem.BadRequest, err.Error())
		}
		// A version never changes, so only what has just been checked is registered.
		checked, err := v.call(r.Validate, value)
		if err != nil {
			return err
		}
		if !checked.OK || checked.Digest != v.Field("checked") {
			v.CheckedSpec = &checked
			return nil
		}
		made, err := v.call(r.Register, value)
		return v.finishRegistering(err, r.Plural, made)
	})
}

func (v *visit) finishRegistering(err error, plural string, made eval.Registered) error {
	if err != nil {
		return err
	}
	return v.redirect(v.In(plural, made.ID) + "?" + url.Values{"version": {made.Version}, "done": {"registered"}}.Encode())
}

func indented[T any](value T) string {
	text, _ := json.Marshal(value, jsontext.WithIndent("  "), json.Deterministic(true)) // it came from JSON
	return string(text)
}

func (v *visit) loadEntry[S spec.Spec](r tenantapi.Registry[S], k kind) (e registryEntry, err error) {
	if e.Entry, err = v.call(r.Versions, tenant.Ref{ID: v.R.PathValue("id")}); err != nil {
		return e, err
	}
	ref := spec.Ref{ID: e.ID, Version: cmp.Or(v.Field("version"), e.Latest)}
	slices.Reverse(e.Versions)
	if e.kind, e.Version = k, ref.Version; r.Kind == eval.Datasets.Kind {
		e.Cases, err = v.call(tenantapi.ListCases, eval.CaseQuery{Ref: ref, Paging: v.paging()})
		return e, err
	}
	value, err := v.call(r.Get, ref)
	e.Description, e.Text = value.Name().Description, indented(value)
	return e, err
}

const uploadPath = inWorkspace + "/datasets/-/upload"

func (c *Console) addUpload() {
	form := c.page(uploadPath, "upload", func(v *visit) (route.None, error) {
		return route.None{}, v.require(tenantapi.ImportDataset.Operation)
	})
	c.action(uploadPath, form, func(v *visit) error {
		name, data, err := v.file("file")
		if err != nil || len(data) == 0 {
			return cmp.Or(err, error(problem.New(problem.BadRequest, "choose a file that is not empty")))
		}
		named, field := spec.HeadOfFile(name), func(name string) string { return strings.TrimSpace(v.Field(name)) }
		upload := eval.Upload{
			ID: cmp.Or(field("id"), named.ID), Version: cmp.Or(field("version"), named.Version), Data: data, DryRun: true,
			Encoding: field("encoding"), Columns: casefile.Columns{ID: field("id-column"), Task: field("task-column"), Expected: field("expected-column")},
		}
		if grader := field("grader"); grader != "" {
			upload.Grader = &spec.Grader{Kind: grader}
		}
		checked, err := v.call(tenantapi.ImportDataset, upload)
		if err != nil {
			return err
		}
		if checked.Digest != field("checked") {
			v.CheckedFile = &checked
			return nil
		}
		upload.DryRun = false
		made, err := v.call(tenantapi.ImportDataset, upload)
		return v.finishRegistering(err, eval.Datasets.Plural, made.Registered)
	})
}
