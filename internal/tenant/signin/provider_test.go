package signin

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestOnlyGoogleMayLeaveOutTheScheme(t *testing.T) {
	for issuer, want := range map[string]error{google: nil, "https://id.example": ErrForeign} {
		p := testkit.Must(New(Options{Issuer: issuer, Audience: testkit.Audience}, credential.NewVerifier(), testkit.Quiet))
		bare := testkit.NewIssuer(strings.TrimPrefix(issuer, "https://"))
		p.early.SetBurst(0) // nothing is fetched
		p.known.Store(&published{issuers: testkit.Must(p.issuers(bare.Record().JWKS))})
		if verified, err := p.Verify(t.Context(), bare.Token(`{"sub":"ana"}`)); !errors.Is(err, want) || (verified.Err == nil) != (want == nil) {
			t.Errorf("%s: got %v, %v", issuer, verified.Err, err)
		}
	}
}

func TestTheLogSaysWhyAProviderIsOfNoUse(t *testing.T) {
	for want, discovery := range map[string]func(w io.Writer, issuer string){
		"publishes no key": func(w io.Writer, issuer string) { fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":"%[1]s/keys"}`, issuer) },
		"{tenantid}":       func(w io.Writer, issuer string) { fmt.Fprintf(w, `{"issuer":"%s/{tenantid}/v2.0"}`, issuer) },
		"too large": func(w io.Writer, _ string) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<16))
			}
		},
	} {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/keys" {
				fmt.Fprint(w, `{"keys":[{"kty":"oct","kid":"a","k":"AA"}]}`)
				return
			}
			discovery(w, "http://"+r.Host)
		}))
		var log strings.Builder
		p := testkit.Must(New(Options{Issuer: site.URL, Audience: testkit.Audience}, credential.NewVerifier(), slog.New(slog.NewTextHandler(&log, nil))))
		if _, err := p.Verify(t.Context(), testkit.NewIssuer(site.URL).Token(`{"sub":"ana"}`)); !errors.Is(err, errDown) || !strings.Contains(log.String(), want) {
			t.Errorf("got %v, and want %q in the log: %s", err, want, &log)
		}
		site.Close()
	}
}
