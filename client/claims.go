package client

import (
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/corbel-iam/corbel/internal/iam"
)

// claims is what a token says of itself, unverified. It names the user in logs
// and keeps decisions out of the cache, and never allows anything.
type claims struct {
	Sub string         `json:"sub"`
	Aud jsontext.Value `json:"aud"`
	Exp float64        `json:"exp"`
	iam.ChainClaims
}

// claims returns the zero value for anything but a readable JWT.
func (s Subject) claims() (c claims) {
	if s.kind != tokenKind || strings.Count(*s.secret, ".") != 2 {
		return claims{}
	}
	_, rest, _ := strings.Cut(*s.secret, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(payload, &c) != nil || iam.CheckID(c.Sub) != nil {
		return claims{}
	}
	return c
}

// plain reports whether the token is a user's own, with all their authority:
// nobody acts for them, nothing narrows it, and its every audience is a plain one.
func (c *claims) plain(plainAudiences []string) bool {
	chain, err := iam.ParseChain(c.Sub, c.ChainClaims)
	if err != nil || chain != (iam.Chain{Sub: c.Sub}) {
		return false
	}
	audiences := make([]string, 1)
	if json.Unmarshal(c.Aud, &audiences[0]) != nil && json.Unmarshal(c.Aud, &audiences) != nil {
		return false
	}
	return len(audiences) > 0 && !slices.ContainsFunc(audiences, func(aud string) bool { return !slices.Contains(plainAudiences, aud) })
}

// expired allows no leeway. A token with no exp has expired.
func (c *claims) expired(now time.Time) bool { return float64(now.UnixMicro())/1e6 >= c.Exp }
