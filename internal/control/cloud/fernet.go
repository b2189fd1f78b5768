package cloud

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
)

// A Fernet token is base64 of the byte 0x80, a time whose first bytes are zero, and the rest.
var fernet = regexp.MustCompile(`^gAAAAA[A-Za-z0-9_-]{60,}={0,2}$`)

const (
	maxFernetBytes = 2048
	maxReplyBytes  = 1 << 20
)

// Takes reports whether a token is for Keystone to validate.
func (k *Keystone) Takes(token string) bool {
	return k.api != "" && len(token) <= maxFernetBytes && fernet.MatchString(token)
}

// Ref names something of Keystone's.
type Ref struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Token is what Keystone says of a valid token. A member that it lacks is nil.
type Token struct {
	User struct {
		ID     string `json:"id"`
		Domain Ref    `json:"domain"`
		// Federation has the groups that an identity provider's assertion was mapped to.
		Federation struct {
			Groups []Ref `json:"groups"`
		} `json:"OS-FEDERATION"`
	} `json:"user"`
	// AuditIDs is its own and then, if it was made from another token, that of the first.
	AuditIDs  []string  `json:"audit_ids"`
	IssuedAt  time.Time `json:"issued_at"`
	ExpiresAt time.Time `json:"expires_at"`
	Roles     []Ref     `json:"roles"`

	Project *Ref `json:"project"`
	// IsDomain means that Project is a domain, used as a project.
	IsDomain bool `json:"is_domain"`
	// IsAdminProject is given only by a cloud that has named one.
	IsAdminProject *bool `json:"is_admin_project"`
	Domain         *Ref  `json:"domain"`
	System         *struct {
		All bool `json:"all"`
	} `json:"system"`

	Trust *struct {
		ID      string `json:"id"`
		Trustor Ref    `json:"trustor_user"`
		Trustee Ref    `json:"trustee_user"`

		Impersonation bool `json:"impersonation"`
	} `json:"OS-TRUST:trust"`
	ApplicationCredential *Ref `json:"application_credential"`
	OAuth                 *struct {
		AccessTokenID string `json:"access_token_id"`
		ConsumerID    string `json:"consumer_id"`
	} `json:"OS-OAUTH1"`
}

var (
	errNotValid = problem.New(problem.Unauthenticated, "Keystone does not take the token: it has expired or is revoked, or it has access rules, which cannot be kept")
	errAPIDown  = problem.New(problem.Unavailable, "Keystone did not answer, so its token cannot be validated")
)

// Validate asks Keystone about a token, on the authority of that token itself.
//
// It does not claim to enforce access rules, so Keystone refuses a token that has any.
func (k *Keystone) Validate(ctx context.Context, token string) (*Token, error) {
	var reply struct {
		Token *Token `json:"token"`
		Error struct {
			Code int `json:"code"`
		} `json:"error"`
	}
	status, body, err := k.get(ctx, "/auth/tokens?nocatalog", http.Header{"X-Auth-Token": {token}, "X-Subject-Token": {token}})
	switch unread := json.Unmarshal(body, &reply); {
	case err != nil:
		return nil, errAPIDown
	// A proxy with nothing behind it gives these too, but not in Keystone's words.
	case (status == http.StatusUnauthorized || status == http.StatusNotFound) && reply.Error.Code == status:
		return nil, errNotValid
	case status != http.StatusOK || unread != nil || reply.Token == nil || len(reply.Token.AuditIDs) == 0 || reply.Token.ExpiresAt.IsZero():
		return nil, problem.Newf(problem.Unavailable, "--keystone-url answered with the status %d, and no token: it must reach Keystone, whose policy must let a token validate itself", status)
	}
	return reply.Token, nil
}

func (k *Keystone) ping(ctx context.Context) error {
	status, _, err := k.get(ctx, "", http.Header{})
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("the status is %d", status)
	}
	return err
}

func (k *Keystone) get(ctx context.Context, path string, header http.Header) (status int, body []byte, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, k.api+path, nil)
	if err != nil {
		return 0, nil, err
	}
	req.Header = header
	resp, err := k.http.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	return resp.StatusCode, body, err
}
