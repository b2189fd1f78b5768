package iam

import (
	"crypto/ed25519"
	"slices"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
)

// Bounds on the tokens that Corbel issues.
const (
	TokenLifetime = 15 * time.Minute
	// MaxDerivations bounds an Origin's Depth.
	MaxDerivations = 16
)

// The grant types of the token endpoint.
const (
	GrantExchange          = "urn:ietf:params:oauth:grant-type:token-exchange"
	GrantClientCredentials = "client_credentials"
	GrantServiceGrant      = "urn:corbel:params:oauth:grant-type:service-grant"
)

// ChainIssuer is the iss of a chain assertion. No token has it.
const ChainIssuer = "urn:corbel:chain"

// OwnIssuer is the public state of Corbel as an issuer.
type OwnIssuer struct {
	Iss string `json:"iss"`
	// Chosen means that an operator set Iss, so no default replaces it.
	Chosen   bool   `json:"chosen,omitzero"`
	Audience string `json:"audience"`
	// Keys is oldest first. The last is the standby: it is published, and does not sign yet.
	Keys []SigningKey `json:"keys"`
}

// SigningKey is the public halves of one generation of keys. Chain assertions
// have a key of their own, which is in no key set, so that nobody else's
// verifier can take one for a token.
type SigningKey struct {
	KID         string            `json:"kid"`
	Token       ed25519.PublicKey `json:"token"`
	Chain       ed25519.PublicKey `json:"chain"`
	PublishedAt Instant           `json:"published_at"`
	SignsFrom   Instant           `json:"signs_from,omitzero"`
}

// Signer returns the position in Keys of the key that signs at now.
func (o *OwnIssuer) Signer(now Instant) int {
	for i, key := range slices.Backward(o.Keys) {
		if key.SignsFrom.Lapsed(now) {
			return i
		}
	}
	return 0
}

// Origin is the "corbel" claim of Corbel's own tokens: what a token was made
// from, beyond the ids in derived_from. Every check tests it again, so that a
// token dies with its parent and is never wider, whatever changes after the
// exchange.
type Origin struct {
	// IssuedAt is when the root was issued, which is what a user's revocation
	// goes by. It is zero if the root did not say.
	IssuedAt Instant `json:"at,omitzero"`
	// Iss, Audience and Key, a thumbprint, are those of an issuer record's root token.
	Iss      string `json:"iss,omitzero"`
	Audience string `json:"aud,omitzero"`
	Key      string `json:"key,omitzero"`
	// Client is the service whose SVID was the root.
	Client spiffeid.ID `json:"client,omitzero"`
	// APIKey is the id of the API key that was the root.
	APIKey string `json:"api_key,omitzero"`
	// Keystone is set if the root was a token of Keystone's.
	Keystone *KeystoneRoot `json:"keystone,omitzero"`
	// Depth counts the tokens that Corbel issued, from the first down to this one.
	Depth int `json:"depth"`
	// Signers is the kids that signed the ancestors which Corbel issued.
	Signers []string `json:"signers,omitempty"`
	// Within is the ancestors' restrictions, where they are not the token's own.
	Within []*Restrictions `json:"within,omitempty"`
}

// KeystoneRoot is what holds of every token made from one of Keystone's.
type KeystoneRoot struct {
	// UserDomainID is the only domain whose user it can name.
	UserDomainID string `json:"user_domain_id"`
	// ProjectID, unless empty, is the only target on which it counts.
	ProjectID string `json:"project_id,omitzero"`
	// TrusteeID is a second user whose revocation ends it.
	TrusteeID string `json:"trustee_id,omitzero"`
	// Impersonation means that a service is to take the trustee for the trustor.
	Impersonation bool `json:"impersonation,omitzero"`
	// GroupIDs is the groups that a federated user is in for the life of the token.
	GroupIDs []string `json:"group_ids,omitempty"`
	// NotAdminProject is for a service's own rules: the cloud has an admin project, and this is another.
	NotAdminProject bool `json:"not_admin_project,omitzero"`
}
