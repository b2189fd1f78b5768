package tenant

import (
	"regexp"
	"testing"
)

// Whatever passes, a browser reads as http(s) or as a raster image.
func FuzzLogo(f *testing.F) {
	for _, seed := range []string{
		"https://cdn.example/a.png", "HTTP://cdn.example", " javascript:alert(1)", "data:image/gif;base64,R0lGODlh",
		"data:image/svg+xml;base64,R0lGODlh", "data:text/html,data:image/gif;base64,R0lGODlh", "data:image/png",
	} {
		f.Add(seed)
	}
	safe := regexp.MustCompile(`^((?i:https?)://|data:image/(png|jpeg|gif|webp);base64,[\w+/=\r\n]+$)`)
	f.Fuzz(func(t *testing.T, logo string) {
		if checkLogo(logo) == nil && !safe.MatchString(logo) {
			t.Errorf("%q passed", logo)
		}
	})
}
