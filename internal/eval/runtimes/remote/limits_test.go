package remote

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestAClustersReplyIsBounded(t *testing.T) {
	for _, c := range []struct {
		ctx   context.Context
		unit  string
		limit int
	}{{t.Context(), " ", 512 << 10}, {t.Context(), ",", 16 << 10}, {Bulk(t.Context()), ",", 4 << 20}} {
		for _, size := range []int{c.limit, c.limit + 1} {
			cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, strings.Repeat(c.unit, size)) // the client hangs up at its limit
			}))
			resp, err := Client(cluster.Client(), "", "").Do(testkit.Must(http.NewRequestWithContext(c.ctx, http.MethodGet, cluster.URL, nil)))
			testkit.OK(t, err)
			if _, err := io.ReadAll(resp.Body); (err != nil) != (size > c.limit) {
				t.Errorf("%d of %q: got %v", size, c.unit, err)
			}
			resp.Body.Close()
			cluster.Close()
		}
	}
}
