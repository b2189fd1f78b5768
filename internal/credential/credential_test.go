package credential

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

const (
	iss = "https://id.example"
	ada = `{"sub":"ada"}`
)

func trusting(issuer *testkit.Issuer) Issuers {
	return Issuers{issuer.Iss: testkit.Must(NewIssuer(issuer.Record()))}
}

func encode(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }

func everyKeyType() []*testkit.Issuer {
	rsaKey := testkit.Must(rsa.GenerateKey(rand.Reader, 2048))
	return []*testkit.Issuer{
		testkit.NewIssuer(iss),
		{Iss: iss, KeyID: "k1", Algorithm: jose.ES256, Key: testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))},
		{Iss: iss, KeyID: "k1", Algorithm: jose.RS256, Key: rsaKey},
		{Iss: iss, KeyID: "k1", Algorithm: jose.PS384, Key: rsaKey},
	}
}

func TestOnlyTheIssuersOwnKeyVerifies(t *testing.T) {
	v, signers := NewVerifier(), everyKeyType()
	for _, signer := range signers {
		token := signer.Token(ada)
		for _, trusted := range signers {
			// Twice, so that the second answer comes from the memo.
			for range 2 {
				got := v.Verify([]byte(token), trusting(trusted), nil, time.Now())
				if want := reflect.DeepEqual(trusted.Key, signer.Key); (got.Err == nil) != want || (got.Subject.Sub == "ada") != want {
					t.Errorf("%s under a key for %s: %+v", signer.Algorithm, trusted.Algorithm, got)
				}
			}
		}
	}
}

func TestForgeriesNeverVerify(t *testing.T) {
	issuer, v := testkit.NewIssuer(iss), NewVerifier()
	issuers, genuine := trusting(issuer), issuer.Token(ada)
	testkit.OK(t, v.Verify([]byte(genuine), issuers, nil, time.Now()).Err)
	parts := strings.Split(genuine, ".")
	payload := testkit.Must(base64.RawURLEncoding.DecodeString(parts[1]))
	sign := func(key jose.SigningKey, options *jose.SignerOptions) string {
		return testkit.Must(testkit.Must(testkit.Must(jose.NewSigner(key, options)).Sign(payload)).CompactSerialize())
	}
	public, _ := issuer.Key.Public().(ed25519.PublicKey)
	for name, token := range map[string]string{
		"alg none":                 encode(`{"alg":"none","kid":"k1"}`) + "." + parts[1] + ".",
		"alg none, signed":         encode(`{"alg":"none","kid":"k1"}`) + "." + parts[1] + "." + parts[2],
		"altered claims":           parts[0] + "." + encode(strings.Replace(string(payload), "ada", "bob", 1)) + "." + parts[2],
		"no signature":             parts[0] + "." + parts[1] + ".",
		"null claims":              issuer.Sign([]byte("null")),
		"a repeated claim":         issuer.Sign(append([]byte(`{"sub":"bob",`), payload[1:]...)),
		"the public key as secret": sign(jose.SigningKey{Algorithm: jose.HS256, Key: jose.JSONWebKey{Key: []byte(public), KeyID: "k1"}}, nil),
		"a key in the header":      sign(jose.SigningKey{Algorithm: jose.EdDSA, Key: testkit.NewIssuer(iss).Key}, &jose.SignerOptions{EmbedJWK: true}),
		"a critical extension":     sign(jose.SigningKey{Algorithm: jose.EdDSA, Key: issuer.Key}, new(jose.SignerOptions).WithCritical("new").WithHeader("new", 1)),
		"a Fernet token":           "gAAAAABl" + parts[2],
	} {
		if got := v.Verify([]byte(token), issuers, nil, time.Now()); got.Err == nil || got.Subject.Sub != "" || got.Signed.Sub != "" {
			t.Errorf("%s: %+v", name, got)
		}
	}
	testkit.OK(t, v.Verify([]byte(sign(jose.SigningKey{Algorithm: jose.EdDSA, Key: issuer.Key}, nil)), issuers, nil, time.Now()).Err) // no kid
}

func TestClaims(t *testing.T) {
	issuer, v, now := testkit.NewIssuer(iss), NewVerifier(), time.Now()
	issuers := trusting(issuer)
	at := func(claim string, seconds int64) string { return fmt.Sprintf(`%q:%d`, claim, now.Unix()+seconds) }
	for claim, want := range map[string]error{
		at("exp", -20): nil, at("exp", -61): errExpired, `"exp":0`: errExpired, `"exp":null`: errNoExpiry, `"exp":"9999999999"`: errClaims,
		`"exp":1e300`: nil, `"exp":-1e300`: errExpired, `"exp":9999999999.5`: nil,
		at("nbf", 20): nil, at("nbf", 61): errNotYet, `"nbf":1e300`: errNotYet,
		`"aud":["other","openstack-apis"]`: nil, `"aud":[]`: ErrAudience, `"aud":"openstack-apis2"`: ErrAudience, `"aud":"openstack-apis:"`: ErrAudience,
		`"iss":"https://other.example"`: ErrUnknownIssuer, `"jti":7`: errClaims, `"restrictions":{"regions":[]}`: errChain, `"email":"a@b"`: nil,
	} {
		if got := v.Verify([]byte(issuer.Token(`{"sub":"ada",`+claim+`}`)), issuers, nil, now); !errors.Is(got.Err, want) || (got.Subject.Sub != "") != (want == nil) {
			t.Errorf("%s: got %+v, want %v", claim, got, want)
		}
	}

	if got := v.Verify([]byte(issuer.Token(`{"sub":"ada",`+at("iat", 3600)+`}`)), issuers, nil, now).Subject.Token.IssuedAt; got != 0 {
		t.Errorf("an iat an hour ahead counts as %v", got.Time())
	}
	narrow := []byte(issuer.Token(`{"sub":"ada","aud":["openstack-apis:compute","other:image","openstack-apis:network"]}`))
	if got := v.Verify(narrow, issuers, nil, now).Subject.Token.Services; !slices.Equal(got, []string{"compute", "network"}) {
		t.Errorf("the services are %q", got)
	}
	if got := v.Verify(narrow, issuers, nil, now.Add(time.Hour)); !errors.Is(got.Err, errExpired) {
		t.Errorf("a remembered token, an hour on: %+v", got)
	}
}

func TestKeysThatAreRejected(t *testing.T) {
	private := testkit.NewIssuer(iss).Key
	public := jose.JSONWebKey{Key: private.Public(), KeyID: "a"}
	for want, keys := range map[string][]jose.JSONWebKey{
		"private or symmetric":          {{Key: private, KeyID: "a"}},
		"key 2 of jwks is private":      {public, {Key: []byte("a shared secret of enough length"), KeyID: "b"}},
		"has no kid":                    {{Key: private.Public()}},
		"repeats the kid":               {public, public},
		"does not go with its type":     {{Key: private.Public(), KeyID: "a", Algorithm: "HS256"}},
		"is not Ed25519, P-256, or RSA": {{Key: testkit.Must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)).Public(), KeyID: "a"}},
		"RSA of 2048":                   {{Key: testkit.Must(rsa.GenerateKey(rand.Reader, 1024)).Public(), KeyID: "a"}},
	} {
		record := testkit.NewIssuer(iss).Record()
		record.JWKS = testkit.JSON(jose.JSONWebKeySet{Keys: keys})
		if _, err := NewIssuer(record); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheMemoIsBounded(t *testing.T) {
	const tokens = 3 * memoBytes / MaxBytes
	key := func(i int) digest { return sha256.Sum256(fmt.Append(nil, i)) }
	for name, c := range map[string]struct {
		apart time.Duration
		most  int
	}{"by its size": {0, memoBytes / MaxBytes}, "by the tokens that are alive": {time.Second, 3 * 900}} {
		var m memo
		for i, now := 0, time.Now(); i < tokens; i, now = i+1, now.Add(c.apart) {
			m.put(key(i), &claims{expiresAt: iam.InstantOf(now.Add(900 * time.Second))}, MaxBytes, now)
		}
		held := 0
		for i := range m {
			held += len(m[i].young.claims) + len(m[i].old.claims)
		}
		if held > c.most || m.get(key(0)) != nil {
			t.Errorf("%s: the memo holds %d tokens, or the wrong ones", name, held)
		}
		for i := tokens - 900; i < tokens; i++ {
			if m.get(key(i)) == nil {
				t.Fatalf("%s: token %d is forgotten while it lives", name, i)
			}
		}
	}
}

// Whatever an issuer signs, the token has a subject exactly when it has no error.
func FuzzSignedClaims(f *testing.F) {
	issuer, v := testkit.NewIssuer(iss), NewVerifier()
	issuers := trusting(issuer)
	f.Add(`{"iss":"https://id.example","sub":"u","aud":["openstack-apis"],"exp":9e9,"act":{"sub":"a"},"derived_from":["j"]}`)
	f.Fuzz(func(t *testing.T, payload string) {
		if got := v.Verify([]byte(issuer.Sign([]byte(payload))), issuers, nil, time.Now()); (got.Err == nil) != (got.Subject.Sub != "" && got.Subject.Token != nil) {
			t.Errorf("%+v", got)
		}
	})
}
