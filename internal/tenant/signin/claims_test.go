package signin

import (
	"encoding/base64"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
)

var (
	keycloak = Options{WorkspaceClaim: "workspace", GroupsClaim: "groups", GroupPrefix: "/workspaces/", RolesClaim: "realm_access.roles", EmailClaim: "email"}
	// namespaced has dots in its claims' own names.
	namespaced = Options{WorkspaceClaim: "https://app.example/org.id", GroupsClaim: "groups", RolesClaim: "https://app.example/roles", EmailClaim: "upn"}
)

func tokenWith(claims string) string {
	return "head." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature"
}

var profiles = []struct {
	options Options
	claims  string
	want    Profile
}{
	{keycloak, `{"email":"a@x","preferred_username":"a","workspace":"acme","groups":["/workspaces/other"]}`, Profile{"a@x", "acme", ""}},
	{keycloak, `{"preferred_username":"a","groups":["/staff","/workspaces/acme/eng","/workspaces/other"]}`, Profile{"a", "acme", ""}},
	{keycloak, `{"realm_access":{"roles":["viewer","uma_authorization","admin","member"]}}`, Profile{Role: iam.Admin}},
	{keycloak, `{"workspace":"Not An Id","groups":["/workspaces/acme"],"email":"a\nb"}`, Profile{}},
	{keycloak, `{"workspace":7,"groups":{"a":1},"realm_access":["admin"],"email":null}`, Profile{}},
	{namespaced, `{"https://app.example/org":{"id":"acme"},"https://app.example/roles":"member","upn":"a@x"}`, Profile{"a@x", "acme", iam.Member}},
	{keycloak, `{"email":"boss@x","email_verified":false,"preferred_username":"eve"}`, Profile{Email: "eve"}},
	{keycloak, `{"email":"boss@x","email_verified":"false","preferred_username":"Boss@x"}`, Profile{}},
	{keycloak, `{"email":"a@x","email_verified":true}`, Profile{Email: "a@x"}},
	{namespaced, `{"groups":["acme"],"workspace":"acme"}`, Profile{}},
}

func TestClaimShapes(t *testing.T) {
	for _, c := range profiles {
		if got := c.options.Profile(tokenWith(c.claims)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.claims, got, c.want)
		}
	}
}

func FuzzProfile(f *testing.F) {
	for _, c := range profiles {
		f.Add(c.claims)
	}
	f.Fuzz(func(t *testing.T, claims string) {
		p := keycloak.Profile(tokenWith(claims))
		if p.Workspace != "" && iam.CheckWorkspaceID(p.Workspace) != nil || p.Email != "" && iam.CheckID(p.Email) != nil || iam.WorkspaceRoleOf(p.Role.ID()) != p.Role {
			t.Errorf("got %+v", p)
		}
	})
}
