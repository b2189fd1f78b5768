package console

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// group is one part of the sidebar.
type group struct {
	Title string
	Items []item
}

type item struct {
	Icon, Label, Href string
	Current           bool
}

// place is a page that the sidebar leads to, if the visitor may call its operation.
type place struct {
	path, label string
	needs       *tenantapi.Operation
}

// Sidebar returns the pages that the visitor can use.
func (v *visit) Sidebar() (groups []group) {
	here := v.base + strings.TrimPrefix(v.R.URL.EscapedPath(), root)
	entry := func(icon, label, href string) item {
		return item{icon, label, href, here == href || icon != "home" && strings.HasPrefix(here, href+"/")}
	}
	add := func(title string, places ...place) {
		g := group{Title: title}
		for _, p := range places {
			if v.may(p.needs) {
				g.Items = append(g.Items, entry(cmp.Or(p.path, "home"), p.label, strings.TrimSuffix(v.In(p.path), "/")))
			}
		}
		if g.Items != nil {
			groups = append(groups, g)
		}
	}
	add("", place{"", "Overview", tenantapi.GetUsage.Operation},
		place{"scorecards", "Scorecards", tenantapi.ListScorecards.Operation}, place{"runs", "Runs", tenantapi.ListRuns.Operation})
	add("Registries", place{"harnesses", "Harnesses", tenantapi.Harnesses.List.Operation}, place{"datasets", "Datasets", tenantapi.Datasets.List.Operation},
		place{"judges", "Judges", tenantapi.Judges.List.Operation}, place{"runtimes", "Runtimes", tenantapi.Runtimes.List.Operation})
	add("Workspace", place{"settings", "Settings", tenantapi.GetWorkspace.Operation}, place{"members", "Members", tenantapi.ListMembers.Operation},
		place{"invites", "Invites", tenantapi.ListInvites.Operation}, place{"keys", "API keys", tenantapi.ListKeys.Operation},
		place{"secrets", "Secrets", tenantapi.ListSecrets.Operation}, place{"audit", "Audit trail", tenantapi.ListAudit.Operation})
	operator := group{Title: "Operator"}
	for _, p := range operatorPages {
		if v.operates(p.needs) {
			operator.Items = append(operator.Items, entry(p.name, p.label, v.Link("operator", p.name)))
		}
	}
	if operator.Items != nil {
		groups = append(groups, operator)
	}
	return groups
}

// badge is a workspace, as the switcher shows it.
type badge struct {
	ID, Name, Logo, Href string
	Current              bool
}

// Workspaces returns the visitor's workspaces.
func (v *visit) Workspaces() ([]badge, error) {
	all, err := v.Tenants.Badges(v.ctx, v.By)
	badges := make([]badge, len(all))
	for i, b := range all {
		badges[i] = v.badgeOf(b)
	}
	slices.SortStableFunc(badges, func(x, y badge) int { return strings.Compare(strings.ToLower(x.Name), strings.ToLower(y.Name)) })
	return badges, err
}

// badgeOf keeps an image's bytes out of every page.
func (v *visit) badgeOf(b tenant.Badge) badge {
	logo := b.LogoAddress
	if b.ImageDigest != "" {
		logo = v.Link("w", b.ID, "logo") + "?v=" + url.QueryEscape(b.ImageDigest)
	}
	return badge{b.ID, b.Name, logo, v.Link("w", b.ID), b.ID == v.By.WorkspaceID()}
}

func serveLogo(v *visit) error {
	workspace, err := v.call(tenantapi.GetWorkspace, route.None{})
	mediaType, encoded := spec.InlineImage(workspace.LogoURL)
	image, decodeErr := base64.StdEncoding.DecodeString(encoded)
	if err != nil || mediaType == "" || decodeErr != nil {
		return cmp.Or(err, error(errNoPage))
	}
	v.W.Header().Set("Content-Type", mediaType)
	v.W.Header().Set("Cache-Control", "private, max-age=86400")
	_, _ = v.W.Write(image) // fails only if the client has gone
	return nil
}

// Person is what to call a subject whose email may be known.
func (v *visit) Person(subject, email string) string {
	switch {
	case email != "":
		return email
	case subject == v.By.Subject && v.By.Email != "":
		return v.By.Email
	case subject == iam.Operator:
		return "The operator"
	case iam.IsKeyUser(subject):
		return "A workspace key"
	}
	return subject
}

func (v *visit) search() string { return strings.TrimSpace(v.Asked("q")) }

// pager leads through a list.
type pager struct{ First, Next string }

// Pager returns the links of a list whose last item on this page has a key, if more follow.
func (v *visit) Pager(after string) pager { return v.pagerAt(route.Cursor(after)) }

func (v *visit) pagerAt(cursor string) (p pager) {
	if v.paging().Cursor != "" {
		p.First = v.With("cursor", "")
	}
	if cursor != "" {
		p.Next = v.With("cursor", cursor)
	}
	return p
}
