package proxy

import (
	"maps"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestParseHosts(t *testing.T) {
	got := testkit.Must(ParseHosts([]string{"API.example.com", "10.0.0.7:8000", "[fd00::1]:8000", "fd00::2"}))
	want := Hosts{
		{"api.example.com", "80"}: true, {"api.example.com", "443"}: true, {"10.0.0.7", "8000"}: true,
		{"fd00::1", "8000"}: true, {"fd00::2", "80"}: true, {"fd00::2", "443"}: true,
	}
	if !maps.Equal(got, want) || !got.has("api.EXAMPLE.com", "443") {
		t.Errorf("got %v", got)
	}
	for _, entry := range []string{"", ":80", "a:", "a:0", "a:65536", "*.example.com", "https://example.com", "example.com/v1", "10.0.0.0/8"} {
		if _, err := ParseHosts([]string{entry}); err == nil {
			t.Errorf("%q is taken", entry)
		}
	}
}
