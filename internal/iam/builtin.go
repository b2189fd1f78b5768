package iam

import (
	"slices"
)

// Names that belong to Corbel itself.
const (
	// OwnService is the service of the built-in operations. Only a permission
	// that names it matches them.
	OwnService = "corbel"
	// OwnDomain holds the users that Corbel defines. No issuer record speaks for it.
	OwnDomain = "_corbel"
	// Operator is the id and name of the built-in user and of the role it holds.
	Operator = "corbel-operator"
)

// The operations of the operator API. Each is asked about on the system.
var (
	OpStateRead     = Pattern{OwnService, "state", "read"}
	OpStateWrite    = Pattern{OwnService, "state", "write"}
	OpSVIDIssue     = Pattern{OwnService, "svids", "issue"}
	OpNodeRead      = Pattern{OwnService, "node", "read"}
	OpNodeManage    = Pattern{OwnService, "node", "manage"}
	OpClusterRead   = Pattern{OwnService, "cluster", "read"}
	OpClusterManage = Pattern{OwnService, "cluster", "manage"}
	OpClusterBackup = Pattern{OwnService, "cluster", "backup"}
	OpSecretsManage = Pattern{OwnService, "secrets", "manage"}
	OpTokenIssue    = Pattern{OwnService, "tokens", "issue"}
)

// Builtins returns the records that every store holds and no write can change.
func Builtins() []Record {
	operations := []Pattern{
		OpClusterBackup, OpClusterManage, OpClusterRead, OpNodeManage, OpNodeRead, OpSecretsManage, OpStateRead, OpStateWrite, OpSVIDIssue, OpTokenIssue,
	}
	records := []Record{
		&Domain{ID: OwnDomain, Name: OwnDomain},
		&User{ID: Operator, Name: Operator, DomainID: OwnDomain},
		&Role{ID: Operator, Name: Operator, Permissions: operations},
		&Grant{Actor: Actor{UserActor, Operator}, RoleID: Operator, Target: System, Reach: Self},
	}
	for _, name := range slices.Concat(operations, Viewer.Operations(), Member.Operations(), Admin.Operations()) {
		records = append(records, &Operation{Name: name})
	}
	return records
}
