package iam

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
)

// Directory is how users and groups are laid out in LDAP. The names and the defaults are those of keystone.conf.
type Directory struct {
	UserTreeDN           string `json:"user_tree_dn"`
	UserObjectClass      string `json:"user_objectclass"`
	UserIDAttribute      string `json:"user_id_attribute"`
	UserFilter           string `json:"user_filter,omitzero"`
	UserEnabledAttribute string `json:"user_enabled_attribute"`
	UserEnabledMask      int64  `json:"user_enabled_mask,omitzero"`
	UserEnabledInvert    bool   `json:"user_enabled_invert,omitzero"`
	UserEnabledDefault   string `json:"user_enabled_default"`

	GroupTreeDN          string `json:"group_tree_dn,omitzero"`
	GroupObjectClass     string `json:"group_objectclass"`
	GroupIDAttribute     string `json:"group_id_attribute"`
	GroupFilter          string `json:"group_filter,omitzero"`
	GroupMemberAttribute string `json:"group_member_attribute"`
	GroupMembersAreIDs   bool   `json:"group_members_are_ids,omitzero"`

	QueryScope string `json:"query_scope"`
	// UnmappedIDs means that an entry's own id is its public id, as with Keystone's default backend.
	UnmappedIDs bool `json:"unmapped_ids,omitzero"`
}

var ldapName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

func (d *Directory) normalize() error {
	for name, usual := range map[*string]string{
		&d.UserObjectClass: "inetOrgPerson", &d.UserIDAttribute: "cn", &d.UserEnabledAttribute: "enabled",
		&d.GroupObjectClass: "groupOfNames", &d.GroupIDAttribute: "cn", &d.GroupMemberAttribute: "member",
	} {
		if *name = cmp.Or(*name, usual); !ldapName.MatchString(*name) {
			return errors.New("ldap: the name of a class or an attribute has only letters, digits and hyphens")
		}
	}
	for _, filter := range []string{d.UserFilter, d.GroupFilter} {
		if filter != "" && (!strings.HasPrefix(filter, "(") || !strings.HasSuffix(filter, ")") || strings.Count(filter, "(") != strings.Count(filter, ")")) {
			return errors.New("ldap: a filter stands in parentheses, such as (ou=cloud)")
		}
	}
	if d.QueryScope, d.UserEnabledDefault = cmp.Or(d.QueryScope, "one"), cmp.Or(d.UserEnabledDefault, "True"); d.QueryScope != "one" && d.QueryScope != "sub" {
		return errors.New("ldap: query_scope must be one or sub")
	}
	return required("ldap.user_tree_dn", d.UserTreeDN)
}

// Tuples says which OpenFGA store holds assignments.
type Tuples struct {
	StoreID string `json:"store_id"`
	// HigherConsistency has OpenFGA answer from its primary database.
	HigherConsistency bool `json:"higher_consistency,omitzero"`
}

var ulid = regexp.MustCompile(`^[0-9A-HJKMNP-TV-Z]{26}$`)

func (t *Tuples) normalize() error {
	if !ulid.MatchString(t.StoreID) {
		return errors.New("openfga.store_id must be the id that OpenFGA gave the store, a ULID")
	}
	return nil
}
