package api

import (
	"net/http"

	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
)

// registerServiceGrants adds the routes on which users, by their tokens, manage their own.
func registerServiceGrants(mux route.Mux, s *token.Service) {
	path := CollectionPath(iam.KindServiceGrant)
	add := func(pattern string, handle func(c *route.Call, bearer string) error) {
		mux.Route(pattern, func(c *route.Call) error {
			bearer, err := c.Bearer()
			if err != nil {
				return err
			}
			return handle(c, bearer)
		})
	}
	add("POST "+path, func(c *route.Call, bearer string) error {
		request, err := c.ReadJSON[token.ServiceGrantRequest]()
		if err != nil {
			return err
		}
		grant, version, err := s.CreateServiceGrant(c.R.Context(), bearer, request)
		if err != nil {
			return err
		}
		c.SetVersion(version)
		return c.ReplyStatus(http.StatusCreated, grant)
	})
	add("GET "+path, func(c *route.Call, bearer string) error {
		page, _, err := c.Page()
		if err != nil {
			return err
		}
		grants, next, err := s.ServiceGrants(c.R.Context(), bearer, page)
		if err != nil {
			return err
		}
		return c.ReplyPage(grants, next)
	})
	add("DELETE "+path+"/{id}", func(c *route.Call, bearer string) error {
		version, err := s.RevokeServiceGrant(c.R.Context(), bearer, c.R.PathValue("id"))
		if err == nil {
			c.SetVersion(version)
			c.W.WriteHeader(http.StatusNoContent)
		}
		return err
	})
}
