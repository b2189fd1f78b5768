package console

import (
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/route"
)

type secretList struct {
	route.Listing[eval.Secret]
	// Edited fills the form. It is what is stored, so that a link cannot propose where a secret goes.
	Edited eval.Secret
}

func (c *Console) addSecrets() {
	list := c.page(inWorkspace+"/secrets", "secrets", func(v *visit) (s secretList, err error) {
		s.Listing, err = v.call(tenantapi.ListSecrets, eval.SecretQuery{Search: v.search(), Paging: v.paging()})
		if i := slices.IndexFunc(s.Items, func(secret eval.Secret) bool { return secret.Name == v.Asked("edit") }); i >= 0 {
			s.Edited = s.Items[i]
		}
		return s, err
	})
	c.action(inWorkspace+"/secrets", list, func(v *visit) error {
		if name := v.Field("delete"); name != "" {
			_, err := v.call(tenantapi.DeleteSecret, eval.SecretRef{Name: name})
			return v.finish(err, v.In("secrets"), "deleted")
		}
		_, err := v.call(tenantapi.PutSecret, eval.SecretChange{
			Name: strings.TrimSpace(v.Field("name")), Value: v.Field("value"),
			Hosts: v.words("hosts"), Harnesses: v.words("harnesses"),
		})
		return v.finish(err, v.In("secrets"), "saved")
	})
}
