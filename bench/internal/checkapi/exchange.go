package checkapi

import (
	"bytes"
	"fmt"
	"net/url"
)

// ExchangeRequest returns the bytes that trade a token for one of Corbel's.
func ExchangeRequest(token string) []byte {
	return post("/v4/oauth2/token", "application/x-www-form-urlencoded", []byte(url.Values{
		"grant_type":         {"urn:ietf:params:oauth:grant-type:token-exchange"},
		"subject_token_type": {"urn:ietf:params:oauth:token-type:access_token"},
		"subject_token":      {token},
	}.Encode()))
}

// AccessToken returns the JWT in a compact reply of the token endpoint.
func AccessToken(body []byte) ([]byte, error) {
	_, rest, _ := bytes.Cut(body, []byte(`"access_token":"`))
	token, _, closed := bytes.Cut(rest, []byte(`"`))
	if !closed || bytes.Count(token, []byte(".")) != 2 {
		return nil, fmt.Errorf("no JWT in %.80s", body)
	}
	return token, nil
}
