package console

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// LoginLinkPath is where the operator API makes a link that signs someone in.
const LoginLinkPath = "/v4/login-links"

// LinkRequest says who a link signs in.
type LinkRequest struct {
	// Name is the person, whom no provider need know. With none it is the operator, who also gets the operator's pages.
	Name string `json:"name,omitzero"`
}

// Link works once, for a short time.
type Link struct {
	URL       string    `json:"url"`
	Subject   string    `json:"subject"`
	ExpiresAt time.Time `json:"expires_at"`
}

const operatorName = "operator"

var links = tickets[LinkRequest]{"console/links/", 15 * time.Minute}

func (c *Console) makeLink(call *route.Call, r LinkRequest) (Link, error) {
	ctx, name := call.R.Context(), cmp.Or(r.Name, operatorName)
	needs := []iam.Pattern{iam.OpTokenIssue}
	if r.Name == "" {
		needs = append(needs, iam.OpStateRead, iam.OpClusterRead)
	}
	for _, op := range needs {
		if _, err := c.Tenants.OperatorBySVID(ctx, call.By, op); err != nil {
			return Link{}, err
		}
	}
	if err := iam.CheckID(name); err != nil {
		return Link{}, problem.New(problem.BadRequest, "the name "+err.Error())
	}
	link := Link{Subject: iam.PersonID(tenant.LocalIssuer, name), ExpiresAt: time.Now().Add(links.life).UTC()}
	if err := audit.Record(c.Tenants.Audit, "console.link_made", call.By.ID.String(), signedInEvent{link.Subject, r.Name == ""}); err != nil {
		return Link{}, err
	}
	secret, err := links.issue(ctx, c.Tenants.Vault, r)
	link.URL = c.URL + root + "/login/link?token=" + secret
	return link, err
}

func (v *visit) followLink() error {
	if v.R.Method == http.MethodHead {
		return nil // something is looking at the link, and must not use it up
	}
	if err := v.requireTab(); err != nil {
		return err
	}
	r, err := links.swap(v.ctx, v.Tenants.Vault, v.Field("token"), nil)
	if err != nil || r == nil {
		return cmp.Or(err, errSignIn("this link has been used, or has run out. Make another with: corbel login-link"))
	}
	sitting, err := v.Tenants.SignInLocal(v.ctx, cmp.Or(r.Name, operatorName))
	if errors.Is(err, authority.ErrEnded) {
		return errSignIn("this person has been disabled")
	} else if err != nil {
		return err
	}
	return v.begin(session{Sitting: sitting, Operator: r.Name == "", Until: time.Now().Add(workingDay)}, "/")
}
