package directory

import (
	"strings"
	"testing"

	"github.com/go-ldap/ldap/v3"

	"github.com/corbel-iam/corbel/internal/iam"
)

func TestEnabled(t *testing.T) {
	active := iam.Directory{UserEnabledAttribute: "userAccountControl", UserEnabledMask: 2, UserEnabledDefault: "512"}
	locked := iam.Directory{UserEnabledAttribute: "nsAccountLock", UserEnabledInvert: true, UserEnabledDefault: "False"}
	for layout, values := range map[iam.Directory]map[string]bool{
		active: {"512": true, "514": false, "66048": true, "66050": false, "": true, "junk": false},
		locked: {"TRUE": false, "false": true, "": true, "20300101000000Z": false},
		{UserEnabledAttribute: "enabled", UserEnabledDefault: "True"}:      {"TRUE": true, "1": true, "0": false, "": true},
		{UserEnabledAttribute: "employeeType", UserEnabledDefault: "True"}: {"true": true, "1": false, "t": false, "": true},
	} {
		for value, want := range values {
			if enabled(&layout, value) != want {
				t.Errorf("%s: %q is not read as %v", layout.UserEnabledAttribute, value, want)
			}
		}
	}
}

func TestAnEntryGetsOnlyAnIDOfItsOwn(t *testing.T) {
	layout := &iam.Directory{GroupIDAttribute: "ou", UnmappedIDs: true}
	groups, digest := treeOf(layout, "north", iam.GroupActor), strings.Repeat("a", 64)
	for _, c := range []struct{ dn, values, want string }{
		{"ou=two,dc=test", "one two", "two"}, {"cn=admins,dc=test", "one two", "one"}, {"cn=admins,dc=test", "", ""}, {"cn=x,dc=test", digest, ""},
	} {
		if got := groups.publicID(groups.localID(ldap.NewEntry(c.dn, map[string][]string{"ou": strings.Fields(c.values)}))); got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
	if MayHave(layout, digest) {
		t.Error("an unmapped directory may have another's id")
	}
}
