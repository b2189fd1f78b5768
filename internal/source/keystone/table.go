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

// A row is removed by its first columns, as many as key says.
var tables = [...]struct {
	name, columns string
	key           int
}{
	Projects:            {"project", "id name domain_id parent_id enabled is_domain", 1},
	UserOptions:         {"user_option", "user_id option_id option_value", 2},
	Users:               {"user", "id domain_id enabled created_at last_active_at", 1},
	Groups:              {"group", "id domain_id name", 1},
	Providers:           {"identity_provider", "id authorization_ttl", 1},
	Memberships:         {"user_group_membership", "user_id group_id", 2},
	ExpiringMemberships: {"expiring_user_group_membership", "user_id group_id idp_id last_verified", 3},
	Roles:               {"role", "id name domain_id", 1},
	ImpliedRoles:        {"implied_role", "prior_role_id implied_role_id", 2},
	Assignments:         {"assignment", "type actor_id target_id role_id inherited", 5},
	SystemAssignments:   {"system_assignment", "type actor_id target_id role_id inherited", 5},
	Revocations:         {"revocation_event", "issued_before user_id audit_id audit_chain_id trust_id access_token_id consumer_id", 0},
	FederatedUsers:      {"federated_user", "user_id display_name", 0},
	NonlocalUsers:       {"nonlocal_user", "user_id name", 0},
	LocalUsers:          {"local_user", "user_id name", 0},
	Services:            {"service", "id type enabled extra", 0},
	Endpoints:           {"endpoint", "id service_id interface region_id url enabled", 0},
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
