package console

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// inWorkspace starts the path of each page of a workspace.
const inWorkspace = "/w/{workspace}"

func (c *Console) addWorkspaces() {
	c.route("GET /{$}", signedIn, func(v *visit) error {
		if v.By.Workspace == nil {
			return v.forward(v.Link("new"))
		}
		return v.forward(v.In())
	})
	create := c.page("/new", "new", func(*visit) (route.None, error) { return route.None{}, nil })
	c.action("/new", create, func(v *visit) error {
		made, err := v.call(tenantapi.CreateWorkspace, tenant.NewWorkspace{Name: v.Field("name"), ID: strings.TrimSpace(v.Field("id"))})
		return v.finish(err, v.Link("w", made.ID), "created")
	})
	c.page(inWorkspace, "overview", loadOverview)
	c.route("GET "+inWorkspace+"/logo", signedIn, serveLogo)

	settings := c.page(inWorkspace+"/settings", "settings", loadSettings)
	c.action(inWorkspace+"/settings", settings, saveSettings)
	c.action(inWorkspace+"/settings/leave", settings, func(v *visit) error {
		_, err := v.call(tenantapi.LeaveWorkspace, route.None{})
		return v.finish(err, v.Link(), "left")
	})
	c.action(inWorkspace+"/settings/delete", settings, func(v *visit) error {
		if name := cmp.Or(v.By.Workspace.Name, v.By.Workspace.ID); strings.TrimSpace(v.Field("confirm")) != name {
			return problem.New(problem.BadRequest, "nothing was deleted: type the workspace's name exactly as it is shown")
		}
		_, err := v.call(tenantapi.DeleteWorkspace, route.None{})
		return v.finish(err, v.Link(), "deleted")
	})
}

type overview struct {
	Usage      eval.Usage
	Scorecards []eval.Scorecard
	Trend      *trend
}

func loadOverview(v *visit) (o overview, err error) {
	if !v.Offers(tenantapi.GetUsage.Operation) || !v.Tenants.Content.Shared() {
		return o, v.forward(v.In("members"))
	}
	if o.Usage, err = v.call(tenantapi.GetUsage, route.None{}); err != nil {
		return o, err
	}
	recent, err := v.call(tenantapi.ListScorecards, eval.ScorecardQuery{Limit: 6})
	if o.Scorecards = recent.Items; len(recent.Items) > 0 {
		o.Trend, err = loadTrend(v, recent.Items[0])
	}
	return o, err
}

type settings struct {
	tenant.Workspace
	Badge      badge
	OwnerEmail string
	// LogoAddress is the logo, if that is somewhere else.
	LogoAddress, Address string
}

func loadSettings(v *visit) (settings, error) {
	w, err := v.call(tenantapi.GetWorkspace, route.None{})
	if err != nil {
		return settings{}, err
	}
	b := v.Tenants.BadgeOf(v.ctx, v.By.Workspace)
	return settings{
		Workspace: w, Badge: v.badgeOf(b), LogoAddress: b.LogoAddress,
		OwnerEmail: v.Tenants.Emails(v.ctx, v.By, w.Owner)[w.Owner], Address: v.URL + root + "/w/" + w.ID,
	}, nil
}

func saveSettings(v *visit) error {
	edit := tenant.WorkspaceEdit{Name: new(v.Field("name"))}
	_, image, err := v.file("image")
	switch address := strings.TrimSpace(v.Field("logo")); {
	case err != nil:
		return err
	case v.Field("remove") != "":
		edit.LogoURL = new("")
	case len(image) > 0:
		edit.LogoURL = new("data:" + http.DetectContentType(image) + ";base64," + base64.StdEncoding.EncodeToString(image))
	case address != v.Field("logo-was"):
		edit.LogoURL = &address
	}
	_, err = v.call(tenantapi.UpdateWorkspace, edit)
	return v.finish(err, v.In("settings"), "saved")
}
