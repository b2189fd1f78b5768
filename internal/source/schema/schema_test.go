package schema

import (
	"testing"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// These are stored formats: a change here needs a new format and a migration.
var stored = [][3]string{
	{`{"kind":"domain","id":"d","name":"n"}`, "Ad", `{"id":"d","name":"n","enabled":true}`},
	{`{"kind":"project","id":"p","domain_id":"d","enabled":false}`, "Bp", `{"id":"p","domain_id":"d","enabled":false}`},
	{`{"kind":"user","id":"u","domain_id":"d"}`, "Cu", `{"id":"u","domain_id":"d","enabled":true}`},
	{`{"kind":"group","id":"g","domain_id":"d"}`, "Dg", `{"id":"g","domain_id":"d"}`},
	{`{"kind":"membership","group_id":"Dg","user_id":"Cu","expires_at":"1970-01-01T00:00:00.000001Z"}`, "ECCu\x00DDg", "\x00\x02"},
	{`{"kind":"operation","name":"a:b:c"}`, "Fa:b:c", `{"name":"a:b:c"}`},
	{`{"kind":"role","id":"r","name":"n"}`, "Gr", `{"id":"r","name":"n"}`},
	{`{"kind":"grant","actor":"group:g","role_id":"r","target":"project:p","reach":"subtree"}`, "HBp\x00Dg\x00Gr", "\x03"},
	{`{"kind":"grant","actor":"user:u","permission":"*:b:c","target":"system"}`, "H@\x00Cu\x00P*:b:c", "\x01"},
	{`{"kind":"service_grant","id":"s","user_id":"u","grantee":"spiffe://td/h","project_id":"p","role_ids":[]}`, "Is",
		`{"id":"s","user_id":"u","grantee":"spiffe://td/h","project_id":"p","role_ids":[]}`},
	{`{"kind":"revocation","jti":"j","expires_at":"2030-01-01T00:00:00Z"}`, "JTj", `{"jti":"j","expires_at":"2030-01-01T00:00:00Z"}`},
	{`{"kind":"revocation","user_id":"T","issued_before":"2030-01-01T00:00:00Z"}`, "JCT", `{"user_id":"T","issued_before":"2030-01-01T00:00:00Z"}`},
	{`{"kind":"issuer","iss":"i","audience":"a","speaks_for":[],"jwks":{"keys":[]}}`, "Ki", `{"iss":"i","audience":"a","speaks_for":[],"jwks":{"keys":[]}}`},
	{`{"kind":"caller","spiffe_id":"spiffe://td/*"}`, "Lspiffe://td/*", `{"spiffe_id":"spiffe://td/*","class":"integration","targets":[],"enabled":true}`},
	{`{"kind":"issuer","iss":"i","audience":"a","speaks_for":[],"jwks_uri":"https://i/k"}`, "Ki", `{"iss":"i","audience":"a","speaks_for":[],"jwks_uri":"https://i/k"}`},
	{`{"kind":"service","id":"s","type":"t","name":"n"}`, "Ms", `{"id":"s","type":"t","name":"n","enabled":true}`},
	{`{"kind":"endpoint","id":"e","service_id":"s","region":"r","url":"https://h/%(project_id)s"}`, "Ne",
		`{"id":"e","service_id":"s","interface":"public","region":"r","url":"https://h/%(project_id)s","enabled":true}`},
}

func TestTheStoredForm(t *testing.T) {
	for _, want := range stored {
		var c iam.Change
		testkit.OK(t, c.UnmarshalJSON([]byte(want[0])))
		testkit.OK(t, c.Normalize())
		if key, value := Key(c.Record), testkit.Must(Value(c.Record)); key != want[1] || value != want[2] || KindOf(key) != c.Record.Kind() {
			t.Errorf("%s is stored as %q, %q", want[0], key, value)
		}
	}
}

func FuzzRecordsReadBack(f *testing.F) {
	for _, record := range stored {
		f.Add(record[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		var c iam.Change
		if c.UnmarshalJSON([]byte(text)) != nil || c.Delete || c.Normalize() != nil {
			return
		}
		back := iam.Change{Record: testkit.Must(Decode(Key(c.Record), testkit.Must(Value(c.Record))))}
		if got, want := string(testkit.JSON(back)), string(testkit.JSON(c)); got != want {
			t.Errorf("%s reads back as %s", want, got)
		}
	})
}
