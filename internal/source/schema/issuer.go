package schema

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Keys that TrustEpoch covers, beside the records. Neither is exported.
const (
	// OwnIssuer holds an iam.OwnIssuer.
	OwnIssuer = "zissuer"
	// FetchedPrefix, before an iss, holds the Fetched keys of an issuer record.
	FetchedPrefix = "zkeys"
)

// Fetched is the keys that were last read from a jwks_uri.
type Fetched struct {
	URI  string         `json:"uri"`
	JWKS jsontext.Value `json:"jwks"`
}

// ReadJSON returns the value under key, or nil if there is none.
func ReadJSON[T any](r store.Reader, key string) (value *T, _ error) {
	text, ok := r.Get(key)
	if !ok {
		return nil, r.Err()
	}
	err := json.Unmarshal([]byte(text), &value)
	return value, err
}

// Issuers returns the issuer records, with their fetched keys.
func Issuers(r store.Reader) ([]*iam.Issuer, error) {
	issuers, err := All[*iam.Issuer](r, OfKind(iam.KindIssuer))
	for _, issuer := range issuers {
		err = cmp.Or(err, AddFetched(r, issuer))
	}
	return issuers, err
}

// AddFetched gives an issuer that has a jwks_uri any keys that were fetched from that very address.
func AddFetched(r store.Reader, issuer *iam.Issuer) error {
	if issuer.JWKSURI == "" {
		return nil
	}
	fetched, err := ReadJSON[Fetched](r, FetchedPrefix+issuer.Iss)
	if fetched != nil && fetched.URI == issuer.JWKSURI {
		issuer.JWKS = fetched.JWKS
	}
	return err
}
