package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

func (c *Console) addRuns() {
	c.page(inWorkspace+"/runs", "runs", func(v *visit) (route.Listing[eval.Run], error) { return v.call(tenantapi.ListRuns, v.query()) })
	form := c.page(inWorkspace+"/runs/new", "start", func(v *visit) (choices, error) { return loadChoices(v, tenantapi.SubmitRun.Operation) })
	c.action(inWorkspace+"/runs/new", form, func(v *visit) error {
		request := eval.RunRequest{Means: v.means(), Case: spec.Case{Task: v.Field("task")}}
		if expected := v.Field("expected"); expected != "" {
			request.Case.Expected = &expected
		}
		run, err := v.call(tenantapi.SubmitRun, request)
		if err != nil {
			return err
		}
		return v.redirect(v.In("runs", run.ID))
	})
	run := c.page(inWorkspace+"/runs/{id}", "run", func(v *visit) (eval.Run, error) { return v.call(tenantapi.GetRun, v.ref()) })
	c.action(inWorkspace+"/runs/{id}", run, func(v *visit) error {
		_, err := v.call(tenantapi.CancelRun, v.ref())
		return v.finish(err, v.In("runs", v.ref().ID), "cancelled")
	})
}

func (v *visit) ref() tenant.Ref { return tenant.Ref{ID: v.R.PathValue("id")} }

func (v *visit) query() eval.Query {
	return eval.Query{Status: eval.Status(v.Field("status")), Harness: strings.TrimSpace(v.Field("harness")), Paging: v.paging()}
}

func (v *visit) means() eval.Means {
	optional := func(name string) *spec.Ref {
		if v.Field(name) == "" {
			return nil
		}
		return new(spec.ParseRef(v.Field(name)))
	}
	return eval.Means{Harness: spec.ParseRef(v.Field("harness")), Judge: optional("judge"), Runtime: optional("runtime")}
}

// Starter returns who started a run or a scorecard.
func (v *visit) Starter(subject string) string {
	return v.Person(subject, v.Tenants.Emails(v.ctx, v.By, subject)[subject])
}

// choices is what a run or a scorecard can be made of.
type choices struct {
	// Scorecard is false for a run.
	Scorecard                        bool
	Dataset, Harness, Judge, Runtime choice
}

// choice is one field of the form.
type choice struct {
	Name, Label, Chosen string
	// None, unless empty, is what choosing nothing means.
	None    string
	Options []string
}

// A field offers the latest versions of the first ids. Any other is started from its own page.
const offeredIDs, offeredVersions = 200, 5

func loadChoices(v *visit, starts *tenantapi.Operation) (choices, error) {
	err := v.require(starts)
	load := func(name, none string, list tenantapi.Op[eval.EntryQuery, route.Listing[eval.Entry]]) choice {
		c := choice{Name: name, Label: capital(name), None: none, Chosen: v.Field(name)}
		entries, failed := v.call(list, eval.EntryQuery{Limit: offeredIDs})
		err = cmp.Or(err, failed)
		// The workspace's own come first.
		slices.SortStableFunc(entries.Items, func(x, y eval.Entry) int {
			return cmp.Compare(strings.Count(x.Owner, eval.Shared), strings.Count(y.Owner, eval.Shared))
		})
		for _, e := range entries.Items {
			for _, version := range slices.Backward(e.Versions[max(0, len(e.Versions)-offeredVersions):]) {
				c.Options = append(c.Options, e.ID+"@"+version)
			}
		}
		if c.Chosen != "" && !slices.Contains(c.Options, c.Chosen) {
			c.Options = append(c.Options, c.Chosen)
		}
		return c
	}
	all := choices{
		Scorecard: starts == tenantapi.RunScorecard.Operation, Harness: load("harness", "", tenantapi.Harnesses.List),
		Judge: load("judge", "None: compare with what is expected", tenantapi.Judges.List), Runtime: load("runtime", "This server's sandbox", tenantapi.Runtimes.List),
	}
	if all.Scorecard {
		all.Dataset = load("dataset", "", tenantapi.Datasets.List)
	}
	return all, err
}
