package checkapi

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
)

// The SPIFFE IDs that the written state lets ask about everything: of the class core, and of the class integration.
const (
	CallerID      = "spiffe://corbel.local/service/bench"
	IntegrationID = "spiffe://corbel.local/integration/bench"
)

// churnUserID is a user whom no question is about, so that their grants change no answer.
const churnUserID = "ffffffffffffffffffffffffffffffff"

// record holds the fields of every kind of state record that the benchmark writes.
type record struct {
	Kind        string              `json:"kind"`
	ID          string              `json:"id,omitempty"`
	Name        string              `json:"name,omitempty"`
	DomainID    string              `json:"domain_id,omitempty"`
	ParentID    string              `json:"parent_id,omitempty"`
	Enabled     *bool               `json:"enabled,omitempty"`
	GroupID     string              `json:"group_id,omitempty"`
	UserID      string              `json:"user_id,omitempty"`
	Aliases     []string            `json:"aliases,omitempty"`
	Implies     []string            `json:"implies,omitempty"`
	Permissions []string            `json:"permissions,omitempty"`
	Actor       string              `json:"actor,omitempty"`
	RoleID      string              `json:"role_id,omitempty"`
	Target      string              `json:"target,omitempty"`
	Reach       cloud.Reach         `json:"reach,omitempty"`
	Issuer      string              `json:"iss,omitempty"`
	Audience    string              `json:"audience,omitempty"`
	SpeaksFor   []string            `json:"speaks_for,omitempty"`
	JWKS        *jose.JSONWebKeySet `json:"jwks,omitempty"`
	SPIFFEID    string              `json:"spiffe_id,omitempty"`
	Class       string              `json:"class,omitempty"`
	Targets     []string            `json:"targets,omitempty"`
	Workspace   *ownership          `json:"workspace,omitempty"`
	Delete      bool                `json:"delete,omitempty"`
}

// WriteState writes the cloud, the issuer and the callers as JSON Lines, and counts the records.
func WriteState(w io.Writer, c *cloud.Cloud, issuer *Issuer) (int, error) {
	return writeRecords(w, slices.Values(settings(c, issuer)), targets(c), actors(c), grants(c))
}

func writeRecords(w io.Writer, kinds ...iter.Seq[record]) (int, error) {
	buffered := bufio.NewWriterSize(w, 1<<20)
	encoder := json.NewEncoder(buffered)
	count := 0
	for _, records := range kinds {
		for r := range records {
			if err := encoder.Encode(&r); err != nil {
				return 0, err
			}
			count++
		}
	}
	return count, buffered.Flush()
}

// ChurnGrants returns a grant on each of the projects to a user whom no question is about.
func ChurnGrants(projects ...*cloud.Target) []*cloud.Grant {
	user := &cloud.Actor{Kind: cloud.User, ID: churnUserID}
	grants := make([]*cloud.Grant, len(projects))
	for i, project := range projects {
		grants[i] = &cloud.Grant{Actor: user, Role: cloud.Member, Target: project}
	}
	return grants
}

// ChurnRequests returns a write of each grant, then the deletion of each. Sent round and
// round, every one changes the state.
func ChurnRequests(grants []*cloud.Grant) ([][]byte, error) {
	writes, err := GrantRequests(grants)
	if err != nil {
		return nil, err
	}
	deletions, err := applyRequests(grants, true)
	return append(writes, deletions...), err
}

// GrantRequests returns a write of each grant.
func GrantRequests(grants []*cloud.Grant) ([][]byte, error) { return applyRequests(grants, false) }

func applyRequests(grants []*cloud.Grant, deleting bool) ([][]byte, error) {
	requests := make([][]byte, len(grants))
	for i, g := range grants {
		r := grantRecord(g)
		r.Delete = deleting
		line, err := json.Marshal(r)
		if err != nil {
			return nil, err
		}
		requests[i] = post("/v4/apply", "application/jsonl", append(line, '\n'))
	}
	return requests, nil
}

func settings(c *cloud.Cloud, issuer *Issuer) []record {
	everything := []string{string(cloud.System)}
	records := []record{
		{Kind: "issuer", Issuer: issuer.url, Audience: Audience, SpeaksFor: everything, JWKS: issuer.keySet()},
		{Kind: "caller", SPIFFEID: CallerID, Class: "core", Targets: everything},
		{Kind: "caller", SPIFFEID: IntegrationID, Class: "integration", Targets: everything},
		{Kind: "user", ID: churnUserID, Name: "churn", DomainID: c.Domains[0].ID},
	}
	for _, operation := range cloud.Operations() {
		records = append(records, record{Kind: "operation", Name: operation.String()})
	}
	var weaker []string
	for role := cloud.Reader; role <= cloud.Admin; role++ {
		records = append(records, record{
			Kind: "role", ID: roleID(role), Name: role.String(), Implies: weaker, Permissions: []string{"*:*:" + role.Verb()},
		})
		weaker = []string{roleID(role)}
	}
	return records
}

func targets(c *cloud.Cloud) iter.Seq[record] {
	return func(yield func(record) bool) {
		for i, target := range slices.Concat(c.Domains, c.Projects) {
			r := named(string(target.Kind), target.ID, i, target.Disabled)
			if target.Kind == cloud.Project {
				r.DomainID = target.Domain().ID
			}
			if target.Parent.Kind == cloud.Project {
				r.ParentID = target.Parent.ID
			}
			if !yield(r) {
				return
			}
		}
	}
}

func actors(c *cloud.Cloud) iter.Seq[record] {
	return func(yield func(record) bool) {
		for i, actor := range slices.Concat(c.Groups, c.Users) {
			r := named(string(actor.Kind), actor.ID, i, actor.Disabled)
			r.DomainID = actor.Domain.ID
			if !yield(r) {
				return
			}
			for _, group := range actor.Groups {
				if !yield(record{Kind: "membership", GroupID: group.ID, UserID: actor.ID}) {
					return
				}
			}
		}
	}
}

func grants(c *cloud.Cloud) iter.Seq[record] {
	return func(yield func(record) bool) {
		for _, g := range c.Grants {
			if !yield(grantRecord(g)) {
				return
			}
		}
	}
}

func named(kind, id string, serial int, disabled bool) record {
	r := record{Kind: kind, ID: id, Name: fmt.Sprintf("%s-%d", kind, serial)}
	if disabled {
		r.Enabled = new(false)
	}
	return r
}

func grantRecord(g *cloud.Grant) record {
	target := string(g.Target.Kind)
	if g.Target.Kind != cloud.System {
		target += ":" + g.Target.ID
	}
	return record{Kind: "grant", Actor: string(g.Actor.Kind) + ":" + g.Actor.ID, RoleID: roleID(g.Role), Target: target, Reach: g.Reach}
}

func roleID(role cloud.Role) string { return fmt.Sprintf("%032x", uint8(role)) }
