package checkapi

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/sync/errgroup"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
)

const (
	// IssuerURL names an Issuer that nobody calls.
	IssuerURL = "https://issuer.example"
	// Audience is that of every Issuer's tokens.
	Audience = "openstack-apis"
)

const tokenLifetime = 12 * time.Hour

// Issuer signs users' tokens with an Ed25519 key of its own.
type Issuer struct {
	url     string
	private ed25519.PrivateKey
	public  ed25519.PublicKey
	key     jose.JSONWebKey
	signer  jose.Signer
}

// NewIssuer makes an issuer with a new key.
func NewIssuer(url string) (*Issuer, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	key := jose.JSONWebKey{Key: private, KeyID: "bench", Algorithm: string(jose.EdDSA), Use: "sig"}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, (&jose.SignerOptions{}).WithType("JWT"))
	return &Issuer{url: url, private: private, public: public, key: key.Public(), signer: signer}, err
}

func (is *Issuer) keySet() *jose.JSONWebKeySet {
	return &jose.JSONWebKeySet{Keys: []jose.JSONWebKey{is.key}}
}

// ServeHTTP serves the two documents of an OpenID Connect provider that a verifier reads.
func (is *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	// Writing fails only if the client has gone.
	if r.URL.Path == "/keys" {
		_ = json.NewEncoder(w).Encode(is.keySet())
	} else {
		_ = json.NewEncoder(w).Encode(map[string]string{"issuer": is.url, "jwks_uri": is.url + "/keys"})
	}
}

// Token returns a token that differs from every other.
func (is *Issuer) Token(userID string) (string, error) {
	now := time.Now()
	return jwt.Signed(is.signer).Claims(jwt.Claims{
		Issuer: is.url, Audience: jwt.Audience{Audience}, Subject: userID, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(tokenLifetime)),
	}).Serialize()
}

// Tokens signs a new token for each of users, in order.
func (is *Issuer) Tokens(users []*cloud.Actor) ([]string, error) {
	tokens := make([]string, len(users))
	workers := runtime.GOMAXPROCS(0)
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() (err error) {
			for i := worker; i < len(users) && err == nil; i += workers {
				tokens[i], err = is.Token(users[i].ID)
			}
			return err
		})
	}
	return tokens, group.Wait()
}

// Signature is the signed part of a token, with all that it takes to verify it.
type Signature struct {
	key               ed25519.PublicKey
	signed, signature []byte
}

// Verify calls ed25519.Verify.
func (s Signature) Verify() error {
	if !ed25519.Verify(s.key, s.signed, s.signature) {
		return errors.New("own signature does not verify")
	}
	return nil
}

// Signatures returns the signatures of count new tokens.
func (is *Issuer) Signatures(count int) ([]Signature, error) {
	signatures := make([]Signature, count)
	for i := range signatures {
		token, err := is.Token(rand.Text())
		if err != nil {
			return nil, err
		}
		signed := []byte(token[:strings.LastIndexByte(token, '.')])
		signatures[i] = Signature{is.public, signed, ed25519.Sign(is.private, signed)}
	}
	return signatures, nil
}

// TimeVerify returns the mean time that ed25519.Verify takes on one core, for a token's bytes.
func (is *Issuer) TimeVerify() (time.Duration, error) {
	const samples, repeats = 100, 20
	signatures, err := is.Signatures(samples)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	for _, signature := range signatures {
		for range repeats {
			if err := signature.Verify(); err != nil {
				return 0, err
			}
		}
	}
	return time.Since(start) / (samples * repeats), nil
}
