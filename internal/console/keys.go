package console

import (
	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/tenant"
)

func (c *Console) addKeys() {
	keys := c.page(inWorkspace+"/keys", "keys", func(v *visit) (attributed[tenant.Key], error) {
		list, err := v.call(tenantapi.ListKeys, tenant.KeyQuery{Search: v.search(), Paging: v.paging()})
		return v.attribute(list, func(k tenant.Key) string { return k.Subject }), err
	})
	c.action(inWorkspace+"/keys", keys, func(v *visit) (err error) {
		var made tenant.IssuedKey
		switch revoke, rotate := v.Field("revoke"), v.Field("rotate"); {
		case revoke != "":
			_, err = v.call(tenantapi.RevokeKey, tenant.Ref{ID: revoke})
			return v.finish(err, v.In("keys"), "revoked")
		case rotate != "":
			made, err = v.call(tenantapi.RotateKey, tenant.Rotation{ID: rotate})
		default:
			made, err = createKey(v)
		}
		v.Secret = made.APIKey
		return err
	})
}

func createKey(v *visit) (tenant.IssuedKey, error) {
	days, err := v.number("days", "the number of days")
	if err != nil {
		return tenant.IssuedKey{}, err
	}
	request := tenant.NewKey{Kind: v.Field("kind"), Label: v.Field("label"), ExpiresInHours: 24 * float64(days)}
	named := v.words("scope")
	if v.Field("scope") == "patterns" {
		// No patterns must not come to mean no limits.
		if named = v.words("patterns"); len(named) == 0 {
			return tenant.IssuedKey{}, problem.New(problem.BadRequest, "give at least one pattern, such as app:docs:*")
		}
	}
	for _, text := range named {
		scope, err := iam.ParseScope(text)
		if err != nil {
			return tenant.IssuedKey{}, problem.New(problem.BadRequest, err.Error())
		}
		request.Scopes = append(request.Scopes, scope)
	}
	return v.call(tenantapi.CreateKey, request)
}

// ManagesKeys reports whether the visitor looks after all of the workspace's keys.
func (v *visit) ManagesKeys() bool { return v.Tenants.May(v.By, iam.OpKeysManage) }

// Rotates reports whether a key is one that the visitor could rotate.
func (v *visit) Rotates(key tenant.Key) bool {
	theirs := key.Subject == v.By.Subject || key.Kind == tenant.WorkspaceKey && key.Subject != v.By.Workspace.Workspace.Owner
	return key.Active && theirs && key.ReplacedBy == ""
}
