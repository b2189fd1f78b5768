package signin

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestOnlyGoogleMayLeaveOutTheScheme(t *testing.T) {
	for issuer, want := range map[string]error{google: nil, "https://id.example": ErrForeign} {
		p := testkit.Must(New(Options{Issuer: issuer, Audience: testkit.Audience}, credential.NewVerifier(), testkit.Quiet))
		bare := testkit.NewIssuer(strings.TrimPrefix(issuer, "https://"))
		p.early.SetBurst(0) // nothing is fetched
		issuers, _, err := p.issuers(bare.Record().JWKS)
		testkit.OK(t, err)
		p.known.Store(&published{issuers: issuers})
		if verified, err := p.Verify(t.Context(), bare.Token(`{"sub":"ana"}`)); !errors.Is(err, want) || (verified.Err == nil) != (want == nil) {
			t.Errorf("%s: got %v, %v", issuer, verified.Err, err)
		}
	}
}

func TestWhichKeysAProviderMaySignWith(t *testing.T) {
	for _, c := range []struct {
		alg   jose.SignatureAlgorithm
		curve elliptic.Curve
		// The first of kids signs.
		kids []string
		want error
	}{
		{jose.ES384, elliptic.P384(), []string{"a", "b"}, nil},
		{jose.ES512, elliptic.P521(), []string{"a"}, nil},
		{jose.ES256, elliptic.P256(), []string{""}, nil},
		{jose.ES384, elliptic.P384(), []string{""}, nil},
		{jose.ES384, elliptic.P384(), []string{"", ""}, credential.ErrUnknownKey},
	} {
		var set jose.JSONWebKeySet
		site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys","keys":%s}`, r.Host, testkit.JSON(set.Keys))
		}))
		signer := func(kid string) *testkit.Issuer {
			return &testkit.Issuer{Iss: "http://" + site.Listener.Addr().String(), KeyID: kid, Algorithm: c.alg, Key: testkit.Must(ecdsa.GenerateKey(c.curve, rand.Reader))}
		}
		var tokens []string
		for _, kid := range c.kids {
			s := signer(kid)
			tokens, set.Keys = append(tokens, s.Token(`{"sub":"ana"}`)), append(set.Keys, jose.JSONWebKey{Key: s.Key.Public(), KeyID: kid})
		}
		site.Start()
		p := testkit.Must(New(Options{Issuer: site.URL, Audience: testkit.Audience}, credential.NewVerifier(), testkit.Quiet))
		if got := testkit.Must(p.Verify(t.Context(), tokens[0])).Err; !errors.Is(got, c.want) {
			t.Errorf("%s with the kids %q: got %v", c.alg, c.kids, got)
		}
		if testkit.Must(p.Verify(t.Context(), signer(c.kids[0]).Token(`{"sub":"ana"}`))).Err == nil {
			t.Errorf("%s with the kids %q: a key that is not published verifies", c.alg, c.kids)
		}
		site.Close()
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
