package checkapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/internal/iam"
)

// LoginLink signs the operator in to the console.
type LoginLink struct{ URL, Subject string }

// LoginLinkRequest returns the bytes that make a LoginLink.
func LoginLinkRequest() []byte { return post("/v4/login-links", "application/json", []byte("{}")) }

// ParseLoginLink reads the reply to a LoginLinkRequest.
func ParseLoginLink(body []byte) (link LoginLink, _ error) {
	err := json.Unmarshal(body, &link)
	return link, err
}

// WriteAdmin writes the records that make the link's person an admin of a workspace, and counts them.
func (l LoginLink) WriteAdmin(w io.Writer, workspace string) (int, error) {
	return writeRecords(w, slices.Values([]record{
		{Kind: "user", ID: l.Subject, DomainID: iam.OwnDomain},
		{Kind: "grant", Actor: "user:" + l.Subject, RoleID: "workspace-admin", Target: "domain:" + workspace, Reach: cloud.Subtree},
	}))
}

// Follow returns the header line that carries the new session.
func (l LoginLink) Follow(ctx context.Context) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.URL, nil)
	if err != nil {
		return "", err
	}
	reply, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	cookies := reply.Cookies()
	if len(cookies) != 1 {
		return "", fmt.Errorf("signing in: %s, with %d cookies", reply.Status, len(cookies))
	}
	return "Cookie: " + cookies[0].Name + "=" + cookies[0].Value, nil
}
