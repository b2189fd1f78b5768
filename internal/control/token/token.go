// Package token issues and revokes Corbel's own tokens, and keeps users'
// service grants. A token that is made from another credential is never wider,
// never outlives it, and dies with it.
package token

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"sync"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/control/cloud"
	"github.com/corbel-iam/corbel/internal/control/jwks"
	"github.com/corbel-iam/corbel/internal/control/records"
	"github.com/corbel-iam/corbel/internal/control/signing"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/journal"
)

// Service is the token endpoint of one voter.
type Service struct {
	authority.Guard
	Records *records.Writer
	Keys    *signing.Keeper
	Fetcher *jwks.Follower
	Cloud   *cloud.Keystone
	// Issued is the log of tokens. It holds their ids, never the tokens.
	Issued *journal.Journal

	// revoking has this node's revocations take turns, as they would all
	// contend for the head of the feed.
	revoking sync.Mutex
}

// Error is a refusal of RFC 6749, section 5.2. Its text never quotes a token.
type Error struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

func (e *Error) Error() string { return e.Description }

// The codes of an Error.
const (
	InvalidRequest       = "invalid_request"
	InvalidClient        = "invalid_client"
	InvalidGrant         = "invalid_grant"
	InvalidScope         = "invalid_scope"
	InvalidTarget        = "invalid_target"
	UnauthorizedClient   = "unauthorized_client"
	UnsupportedGrantType = "unsupported_grant_type"
)

// Refuse returns an *Error.
func Refuse(code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// Options narrows a token.
type Options struct {
	// Audiences and Services say what the token is for; with neither, it is for
	// what its parent is for. An audience may be a plain one, which narrows
	// nothing, even where a service has the same name.
	Audiences    []string          `json:"audience,omitempty"`
	Services     []string          `json:"services,omitempty"`
	Restrictions *iam.Restrictions `json:"restrictions,omitzero"`
	// ChainAssertion asks for a chain assertion too.
	ChainAssertion bool `json:"chain_assertion,omitzero"`
	// ExpiresIn, unless zero, shortens the token's life.
	ExpiresIn Lifetime `json:"expires_in,omitzero"`
}

// Lifetime is a number of seconds.
type Lifetime uint32

// UnmarshalJSONFrom refuses zero, which would otherwise give the longest life.
func (l *Lifetime) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	err := json.UnmarshalDecode(dec, (*uint32)(l))
	if err == nil && *l == 0 {
		return errors.New("must be at least 1")
	}
	return err
}

// AccessToken is the RFC 8693 type of Corbel's tokens.
const AccessToken = "urn:ietf:params:oauth:token-type:access_token"

// Reply is a token, as RFC 8693 returns it.
type Reply struct {
	AccessToken     string `json:"access_token"`
	IssuedTokenType string `json:"issued_token_type"`
	TokenType       string `json:"token_type"`
	ExpiresIn       int64  `json:"expires_in"`
	ChainAssertion  string `json:"chain_assertion,omitzero"`
	// Version is a min_version at which a replica knows all that the token rests on.
	Version jsontext.Value `json:"version"`
}
