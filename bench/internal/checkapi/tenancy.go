package checkapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Tenancy is a number of workspaces, each with the same number of members. Nobody is in two.
type Tenancy struct{ Workspaces, Members int }

// Person is a member of a workspace. The first of each is its owner.
type Person struct {
	// Sub is what the identity provider calls them, and ID what Corbel does.
	Sub, ID, Workspace string
	owner              bool
}

type ownership struct {
	Owner string `json:"owner"`
}

// People returns the number of members in all.
func (t Tenancy) People() int { return t.Workspaces * t.Members }

// Person returns the n-th member, as a provider signs them in.
func (t Tenancy) Person(provider *Issuer, n int) Person {
	sub := fmt.Sprint("person-", n)
	return Person{sub, iam.PersonID(provider.url, sub), fmt.Sprintf("w%06d", n/t.Members), n%t.Members == 0}
}

func (p Person) role() string {
	if p.owner {
		return "admin"
	}
	return "member"
}

// Write writes the workspaces and their members as JSON Lines, and counts the records.
func (t Tenancy) Write(w io.Writer, provider *Issuer) (int, error) {
	return writeRecords(w, func(yield func(record) bool) {
		for n := range t.People() {
			p := t.Person(provider, n)
			if p.owner && !yield(record{Kind: "domain", ID: p.Workspace, Name: p.Workspace, Workspace: &ownership{p.ID}}) ||
				!yield(record{Kind: "user", ID: p.ID, DomainID: iam.OwnDomain}) ||
				!yield(record{Kind: "grant", Actor: "user:" + p.ID, RoleID: "workspace-" + p.role(), Target: "domain:" + p.Workspace, Reach: cloud.Subtree}) {
				return
			}
		}
	})
}

func bearer(credential string) string { return "Authorization: Bearer " + credential }

// KeyRequest returns the bytes that make a personal API key.
func KeyRequest(token string) []byte {
	return post("/keys", "application/json", []byte("{}"), bearer(token))
}

// APIKey returns the key in the reply to a KeyRequest.
func APIKey(body []byte) (string, error) {
	var reply struct {
		APIKey string `json:"apiKey"`
	}
	err := json.Unmarshal(body, &reply)
	return reply.APIKey, err
}

// MeRequest returns the bytes that ask who holds a credential.
func MeRequest(credential string) []byte { return Get("/me", bearer(credential)) }

// MeScanner returns what checks that a compact reply to a MeRequest names p, their workspace and their role.
func (p Person) MeScanner() func(body []byte) error {
	wanted := [][]byte{fmt.Appendf(nil, `"subject":%q`, p.ID), fmt.Appendf(nil, `"workspace":%q`, p.Workspace), fmt.Appendf(nil, `"roles":[%q]`, p.role())}
	return func(body []byte) error {
		for _, want := range wanted {
			if !bytes.Contains(body, want) {
				return fmt.Errorf("want %s in %.300s", want, body)
			}
		}
		return nil
	}
}
