package iam_test

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func read(text string) (c iam.Change, err error) {
	if err = c.UnmarshalJSON([]byte(text)); err == nil {
		err = c.Normalize()
	}
	return c, err
}

func TestABadRecordNamesItsCause(t *testing.T) {
	const grant = `{"kind":"grant","actor":"user:u","target":"system",`
	for text, want := range map[string]string{
		`[]`:                                       "a record is an object",
		`{"id":"d"}`:                               "kind is required",
		`{"kind":"Domain"}`:                        `unknown kind "Domain"`,
		`{"kind":"domain"}`:                        "id is required",
		`{"kind":"domain","id":7}`:                 "id must be a string",
		`{"kind":"domain","ID":"d"}`:               `unknown field "ID"`,
		`{"kind":"domain","id":"d","id":"e"}`:      `"id" is given twice`,
		`{"kind":"domain","id":"d","kind":"user"}`: `"kind" is given twice`,
		`{"kind":"domain","id":"d\u0000"}`:         "control character",
		`{"kind":"domain","id":"` + strings.Repeat("d", 513) + `"}`:             "longer than 512",
		`{"kind":"domain","id":"d","enabled":null}`:                             "enabled: must be true or false",
		`{"kind":"domain","id":"d","enabled":"false"}`:                          "enabled: must be true or false",
		`{"kind":"group","id":"g","domain_id":"d","enabled":false}`:             `unknown field "enabled"`,
		`{"kind":"operation","name":"a:*:c"}`:                                   "holds no *",
		`{"kind":"operation","name":"a:b"}`:                                     "service:resource:verb",
		`{"kind":"role","id":"r","name":"r","permissions":["a:serv*:c"]}`:       "a whole segment",
		`{"kind":"role","id":"r","name":"r","permissions":[null]}`:              "an entry of permissions is required",
		grant + `"role_id":"r","permission":"a:b:c"}`:                           "either role_id or permission",
		grant + `"role_id":"r","reach":"inherited"}`:                            "self, below or subtree",
		grant + `"role_id":"r","expires_at":"2030-01-01"}`:                      "a time with a zone",
		grant + `"role_id":"r","expires_at":""}`:                                "a time with a zone",
		`{"kind":"grant","actor":"u","role_id":"r","target":"system"}`:          "user:ID or group:ID",
		`{"kind":"revocation","jti":"j"}`:                                       "expires_at is required",
		`{"kind":"revocation","user_id":"u","delete":true}`:                     "only ever tightens",
		`{"kind":"issuer","iss":"i","audience":"a","jwks":{"keys":[]}}`:         "speaks_for is required",
		`{"kind":"issuer","iss":"i","audience":"a","speaks_for":["project:p"]}`: "not projects",
		`{"kind":"caller","spiffe_id":"spiffe://td/serv*"}`:                     "neither a SPIFFE ID",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: got %v, want %s", text, err, want)
		}
	}
}

func TestNoDateReadsAsNoExpiry(t *testing.T) {
	var now iam.Instant
	testkit.OK(t, now.UnmarshalText([]byte("2027-01-01T00:00:00Z")))
	for text, lapsed := range map[string]bool{
		"0001-01-01T00:00:00Z": true, "1970-01-01T00:00:00Z": true, "2027-01-01 01:00:00+01:00": true,
		"2027-01-01T00:00:00.000001Z": false, "9999-12-31T23:59:59Z": false,
	} {
		var expiry iam.Instant
		if testkit.OK(t, expiry.UnmarshalText([]byte(text))); expiry.Lapsed(now) != lapsed {
			t.Errorf("%s: lapsed should be %v", text, lapsed)
		}
	}
}

func TestAChainThatIsNotWhollyUnderstoodFails(t *testing.T) {
	for claims, ok := range map[string]bool{
		`{"act":null,"delegation_context":null,"restrictions":null}`: true,
		`{"restrictions":{"operations":["*","a:*:c"],"targets":[]}}`: true,
		`{"delegation_context":{"project_id":"p","role_ids":[]}}`:    true,

		`{"act":"heat"}`: false, `{"act":{}}`: false, `{"act":{"sub":"a","iss":"b"}}`: false,
		`{"act":` + strings.Repeat(`{"sub":"a","act":`, iam.MaxActDepth+1) + `null` + strings.Repeat("}", iam.MaxActDepth+2): false,
		`{"delegation_context":{}}`: false, `{"delegation_context":{"project_id":"p"}}`: false,
		`{"delegation_context":{"project_id":"p","role_ids":null}}`:               false,
		`{"delegation_context":{"project_id":"p","role_ids":[],"grant_id":""}}`:   false,
		`{"delegation_context":{"project_id":"p","role_ids":[],"grant_id":null}}`: false,
		`{"restrictions":[]}`: false, `{"restrictions":{"targets":null}}`: false, `{"restrictions":{"targets":[null]}}`: false,
		`{"restrictions":{"targets":["p"]}}`: false, `{"restrictions":{"operations":["a"]}}`: false, `{"restrictions":{"Targets":[]}}`: false,
	} {
		var raw iam.ChainClaims
		testkit.OK(t, json.Unmarshal([]byte(claims), &raw))
		if _, err := iam.ParseChain("u", raw); (err == nil) != ok {
			t.Errorf("%s: got %v", claims, err)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(`{"kind":"grant","actor":"group:g","permission":"a:*:c","target":"project:p","expires_at":"2030-01-01T00:00:00.5+02:00"}`)
	f.Add(`{"id":"r","name":"n","implies":["b","a","b"],"kind":"role"}`)
	f.Add(`{"kind":"issuer","iss":"i","audience":"a","speaks_for":["system"],"jwks":{ "keys":[] }}`)
	f.Add(`{"kind":"caller","spiffe_id":"spiffe://td/*","enabled":false}`)
	f.Fuzz(func(t *testing.T, text string) {
		first, err := read(text)
		if err != nil || first.Delete {
			return
		}
		written := string(testkit.JSON(first))
		if second, err := read(written); err != nil || string(testkit.JSON(second)) != written {
			t.Errorf("%s does not read back: %v", written, err)
		}
	})
}

func FuzzVersion(f *testing.F) {
	f.Add("raft:41@7c1e09ab,pg:0/16B3748@1")
	f.Fuzz(func(t *testing.T, text string) {
		var positions iam.Positions
		if positions.UnmarshalText([]byte(text)) == nil && string(testkit.Must(positions.MarshalText())) != text {
			t.Errorf("%q reads as %v", text, positions)
		}
	})
}

// A restriction that is present must never come out as none.
func FuzzRestrictions(f *testing.F) {
	f.Add(`{"targets":["domain:d"],"operations":[]}`)
	f.Fuzz(func(t *testing.T, text string) {
		chain, err := iam.ParseChain("u", iam.ChainClaims{Restrictions: jsontext.Value(text)})
		var members map[string]jsontext.Value
		if err != nil || json.Unmarshal([]byte(text), &members) != nil || members == nil {
			return
		}
		got := []bool{chain.Restrictions.Targets != nil, chain.Restrictions.Operations != nil}
		if want := []bool{members["targets"] != nil, members["operations"] != nil}; !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads as %+v", text, chain.Restrictions)
		}
	})
}
