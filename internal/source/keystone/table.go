// Package keystone reads Python Keystone's tables. One translation turns their
// rows into records, whether they come from a query, a stream or an import.
package keystone

import (
	"fmt"
	"strings"
)

// Table is one of Keystone's tables. Each follows those whose rows are needed to read its own.
type Table int

// The tables. Decisions rest on those up to Revocations.
const (
	Projects Table = iota
	UserOptions
	Users
	Groups
	Providers
	Memberships
	ExpiringMemberships
	Roles
	ImpliedRoles
	Assignments
	SystemAssignments
	Revocations

	FederatedUsers
	NonlocalUsers
	LocalUsers
	Services
	Endpoints
)

// The tables by what they are read for.
var (
	DecisionTables = span(Projects, Revocations)
	NameTables     = span(FederatedUsers, LocalUsers)
	CatalogTables  = span(Services, Endpoints)
)

func span(first, last Table) (list []Table) {
	for t := first; t <= last; t++ {
		list = append(list, t)
	}
	return list
}

var tables = [...]struct{ name, columns string }{
	Projects:            {"project", "id name domain_id parent_id enabled is_domain"},
	UserOptions:         {"user_option", "user_id option_id option_value"},
	Users:               {"user", "id domain_id enabled created_at last_active_at"},
	Groups:              {"group", "id domain_id name"},
	Providers:           {"identity_provider", "id authorization_ttl"},
	Memberships:         {"user_group_membership", "user_id group_id"},
	ExpiringMemberships: {"expiring_user_group_membership", "user_id group_id idp_id last_verified"},
	Roles:               {"role", "id name domain_id"},
	ImpliedRoles:        {"implied_role", "prior_role_id implied_role_id"},
	Assignments:         {"assignment", "type actor_id target_id role_id inherited"},
	SystemAssignments:   {"system_assignment", "type actor_id target_id role_id inherited"},
	Revocations:         {"revocation_event", "issued_before user_id audit_id audit_chain_id trust_id access_token_id consumer_id"},
	FederatedUsers:      {"federated_user", "user_id display_name"},
	NonlocalUsers:       {"nonlocal_user", "user_id name"},
	LocalUsers:          {"local_user", "user_id name"},
	Services:            {"service", "id type enabled extra"},
	Endpoints:           {"endpoint", "id service_id interface region_id url enabled"},
}

// MaxColumns is the most columns that are read of a table.
const MaxColumns = 7

// Row is the Columns of a row, as text. NULL is empty.
type Row struct {
	Table  Table
	Values [MaxColumns]string
}

// String returns the table's name, quoted as standard SQL has it.
func (t Table) String() string { return `"` + tables[t].name + `"` }

// Columns returns the columns that are read.
func (t Table) Columns() []string { return strings.Fields(tables[t].columns) }

// Select returns the statement that reads the whole table.
func (t Table) Select() string {
	return "SELECT " + strings.Join(t.Columns(), ", ") + " FROM " + t.String()
}

// tagged returns a branch of a union: the table's number, and then its Row.
func (t Table) tagged(where string) string {
	columns := t.Columns()
	for len(columns) < MaxColumns {
		columns = append(columns, "NULL")
	}
	return fmt.Sprintf("SELECT '%d'::text, %s::text FROM %s %s", int(t), strings.Join(columns, "::text, "), t, where)
}

// List joins the names of tables, for a statement.
func List(list []Table) string {
	names := make([]string, len(list))
	for i, t := range list {
		names[i] = t.String()
	}
	return strings.Join(names, ", ")
}
