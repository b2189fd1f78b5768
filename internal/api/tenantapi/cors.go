package tenantapi

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rs/cors"

	"github.com/corbel-iam/corbel/internal/route"
)

// CheckOrigin reports why text cannot be in Origins.
func CheckOrigin(text string) error {
	if u, err := url.Parse(text); err != nil || u.Scheme == "" || u.Host == "" || text != u.Scheme+"://"+u.Host || strings.Contains(text, "*") {
		return fmt.Errorf("%q is not an origin, such as https://app.example: it has no path, no slash at the end and no *", text)
	}
	return nil
}

// trusts reports whether pages of an origin may call.
func (s *Server) trusts(origin string) bool {
	own, err := url.Parse(s.URL)
	same := func(other string) bool { return strings.EqualFold(origin, other) }
	return slices.ContainsFunc(s.Origins, same) || err == nil && same(own.Scheme+"://"+own.Host)
}

// WithCORS returns a Mux whose routes the pages of s.Origins can call, but for the operator's.
func (s *Server) WithCORS(mux route.Mux) route.Mux {
	if len(s.Origins) == 0 {
		return mux
	}
	policy := cors.New(cors.Options{
		AllowOriginFunc: s.trusts, MaxAge: 3600,
		AllowedMethods: []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete},
		AllowedHeaders: []string{"Authorization", "Content-Type", WorkspaceHeader, DevHeader, "Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name"},
		ExposedHeaders: []string{"Link", "Retry-After", "WWW-Authenticate", WorkspaceHeader, route.VersionHeader},
	})
	preflighted := make(map[string]bool)
	mux.Around = func(pattern string, handler http.Handler) http.Handler {
		_, path, _ := strings.Cut(pattern, " ")
		if strings.HasPrefix(path, operatorPrefix) {
			return handler
		}
		if !preflighted[path] {
			preflighted[path] = true
			mux.HandleFunc("OPTIONS "+path, policy.HandlerFunc)
		}
		return policy.Handler(handler)
	}
	return mux
}
