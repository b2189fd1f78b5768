package credential

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
)

// Leeway is how far clocks may disagree about exp and nbf.
const Leeway = 30 * time.Second

// claims is what is kept of a token whose signature verified. It is immutable.
type claims struct {
	key                            *key
	issuer, jti                    string
	audiences                      []string
	expiresAt, notBefore, issuedAt iam.Instant
	// ids ends with one that only this token has.
	ids    []string
	chain  iam.Chain
	origin *iam.Origin
}

func parseClaims(payload []byte) (*claims, error) {
	var raw struct {
		Iss         string         `json:"iss"`
		Sub         string         `json:"sub"`
		Aud         audiences      `json:"aud"`
		Exp         numericDate    `json:"exp"`
		Nbf         numericDate    `json:"nbf"`
		Iat         numericDate    `json:"iat"`
		JTI         string         `json:"jti"`
		DerivedFrom []string       `json:"derived_from"`
		Origin      jsontext.Value `json:"corbel"`
		iam.ChainClaims
	}
	if json.Unmarshal(payload, &raw) != nil {
		return nil, errClaims
	}
	if raw.Exp == 0 {
		return nil, errNoExpiry
	}
	chain, err := iam.ParseChain(raw.Sub, raw.ChainClaims)
	if err != nil {
		return nil, errChain
	}
	if raw.JTI != "" {
		raw.DerivedFrom = append(raw.DerivedFrom, raw.JTI)
	}
	var origin *iam.Origin
	// It counts only in Corbel's own tokens, where it is required.
	if raw.Origin != nil && json.Unmarshal(raw.Origin, &origin, json.RejectUnknownMembers(true)) != nil {
		origin = nil
	}
	return &claims{
		origin: origin, jti: raw.JTI, issuer: raw.Iss, audiences: raw.Aud, ids: raw.DerivedFrom, chain: chain,
		expiresAt: iam.Instant(raw.Exp), notBefore: iam.Instant(raw.Nbf), issuedAt: iam.Instant(raw.Iat),
	}, nil
}

// current checks the token's lifetime.
func (c *claims) current(now time.Time) error {
	switch {
	case c.expiresAt.Lapsed(iam.InstantOf(now.Add(-Leeway))):
		return errExpired
	case c.notBefore > iam.InstantOf(now.Add(Leeway)):
		return errNotYet
	}
	return nil
}

// credibleIssuedAt treats an iat that lies well ahead as none, so that it
// cannot put a token beyond its user's revocation.
func (c *claims) credibleIssuedAt(now time.Time) iam.Instant {
	if c.issuedAt > iam.InstantOf(now.Add(2*Leeway)) {
		return 0
	}
	return c.issuedAt
}

// services returns the services that the token is for: nil for all of them.
func (c *claims) services(audience string) ([]string, error) {
	if slices.Contains(c.audiences, audience) {
		return nil, nil
	}
	var services []string
	for _, aud := range c.audiences {
		if service, ok := strings.CutPrefix(aud, audience+":"); ok && service != "" {
			services = append(services, service)
		}
	}
	if services == nil {
		return nil, ErrAudience
	}
	return services, nil
}

// audiences is an aud claim: one string or a list.
type audiences []string

func (a *audiences) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '"' {
		return json.UnmarshalDecode(dec, (*[]string)(a))
	}
	*a = make(audiences, 1)
	return json.UnmarshalDecode(dec, &(*a)[0])
}

// numericDate is seconds since 1970, whole or not. Zero means absent.
type numericDate iam.Instant

func (d *numericDate) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	token, err := dec.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != '0' {
		return errors.New("must be a number")
	}
	seconds, err := token.Float()
	const farthest = 1e12 // keeps microseconds inside an Instant
	*d = numericDate(iam.InstantOfMicros(int64(max(-farthest, min(farthest, seconds)) * 1e6)))
	return err
}
