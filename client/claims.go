package client

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/corbel-iam/corbel/internal/iam"
)

// appendPayload appends the claims of a JWT, unverified. They name the user in logs
// and keep decisions out of the cache, and never allow anything. For any other
// subject it appends nothing.
func (s Subject) appendPayload(to []byte) []byte {
	if s.kind != tokenKind || strings.Count(*s.secret, ".") != 2 {
		return to
	}
	encoded := (*s.secret)[strings.IndexByte(*s.secret, '.')+1 : strings.LastIndexByte(*s.secret, '.')]
	payload, err := base64.RawURLEncoding.AppendDecode(to, []byte(encoded))
	if err != nil {
		return to
	}
	return payload
}

// userOf returns the sub in a payload, or "". It runs for every check, so it
// reads no further; a node accepts no token that has a second one.
func userOf(payload []byte) string {
	dec := jx.GetDecoder()
	defer jx.PutDecoder(dec)
	dec.ResetBytes(payload)
	for claims, err := dec.ObjIter(); err == nil && claims.Next(); err = dec.Skip() {
		if string(claims.Key()) == "sub" {
			if sub, err := dec.Str(); err == nil && checkID(sub) == nil {
				return sub
			}
			break
		}
	}
	return ""
}

// plainAt reports whether a payload is that of a user's own token, with all
// their authority: nobody acts for them, nothing narrows it, its every audience
// is a plain one, and it has not expired, with no leeway.
func plainAt(now time.Time, payload []byte, plainAudiences []string) bool {
	var claims struct {
		Sub string         `json:"sub"`
		Aud jsontext.Value `json:"aud"`
		Exp float64        `json:"exp"`
		iam.ChainClaims
	}
	if json.Unmarshal(payload, &claims) != nil || float64(now.UnixMicro())/1e6 >= claims.Exp {
		return false
	}
	if chain, err := iam.ParseChain(claims.Sub, claims.ChainClaims); err != nil || chain != (iam.Chain{Sub: claims.Sub}) {
		return false
	}
	audiences := make([]string, 1)
	if json.Unmarshal(claims.Aud, &audiences[0]) != nil && json.Unmarshal(claims.Aud, &audiences) != nil {
		return false
	}
	return len(audiences) > 0 && !slices.ContainsFunc(audiences, func(aud string) bool { return !slices.Contains(plainAudiences, aud) })
}
