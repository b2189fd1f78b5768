package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/control/signing"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// signingKeys runs a command on the keys, and expects their states afterwards.
func (s *server) signingKeys(states string, args ...string) (kids []string) {
	s.t.Helper()
	var got []string
	for _, key := range parse[[]signing.Key](s.run("", slices.Concat([]string{"signing-keys"}, args, []string{"--json"})...)) {
		got, kids = append(got, key.State), append(kids, key.KID)
	}
	if states != "" && strings.Join(got, " ") != states {
		s.t.Fatalf("after %s the keys are %s, want %s", args, got, states)
	}
	return kids
}

func (c *client) publishedKIDs() (kids []string) {
	for _, key := range parse[jose.JSONWebKeySet](c.ok(get, publish.JWKSPath, "").body).Keys {
		if kids = append(kids, key.KeyID); !key.IsPublic() {
			c.t.Errorf("the key %s is not a public one", key.KeyID)
		}
	}
	return kids
}

func TestKeysRotateUnderLoadWithNoFailedCheck(t *testing.T) {
	t.Parallel()
	// A key is published for twice this before it signs.
	s, issuer := example(t, "--max-staleness", "250ms")
	nova, root := s.issue("/service/nova"), issuer.Token(sub("rhea"))
	voters, replica := []*client{s.with(nova), s.addVoter("second").with(nova)}, s.addReplica("r").with(nova)
	first := voters[0].exchange(root)

	var mu sync.Mutex
	checked := make(map[string]int) // by voter and kid
	var stop atomic.Bool
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop.Store(true)
	for _, voter := range slices.Repeat(voters, 2) {
		workers.Go(func() {
			for !stop.Load() && !t.Failed() {
				r, err := voter.tryForm(publish.TokenPath, exchangeOf(first))
				if err != nil || r.status != http.StatusOK {
					t.Errorf("an exchange failed: %v %d %s", err, r.status, r.body)
					return
				}
				fresh := parse[token.Reply](r.body).AccessToken
				for _, jwt := range []string{fresh, first} {
					if r, err := replica.try(post, check.CheckPath, question(jwt, "project:web", list)); !strings.Contains(r.body, `"allowed":true`) {
						t.Errorf("a check with the key %s failed: %v %d %s", kidOf(jwt), err, r.status, r.body)
					}
				}
				mu.Lock()
				checked[voter.base+kidOf(fresh)]++
				mu.Unlock()
			}
		})
	}
	for kids, rotations := s.signingKeys("signing standby", "list"), 0; rotations <= 3; rotations++ {
		if rotations > 0 {
			kids = s.signingKeys("", "rotate")
		}
		testkit.Eventually(t, fmt.Sprintf("both voters sign with key %d", rotations), func() bool {
			mu.Lock()
			defer mu.Unlock()
			return t.Failed() || checked[voters[0].base+kids[rotations]] >= 20 && checked[voters[1].base+kids[rotations]] >= 20
		})
		// However slow the machine, the replica is now no staler than a rotation allows for.
		testkit.Eventually(t, "the replica has the standby", func() bool { return slices.Equal(replica.publishedKIDs(), kids) })
	}
	s.signingKeys("retiring retiring retiring signing standby", "list")
}

func TestAWithdrawnKeyEndsAllThatItSigned(t *testing.T) {
	t.Parallel()
	s, issuer := example(t, "--max-staleness", "1h")
	dir, public, root := s.issue("/service/nova"), s.outside(), issuer.Token(sub("rhea"))
	nova, replica := s.with(dir), s.addReplica("r").with(dir)
	expect := func(want string, kids []string, jwts ...string) {
		t.Helper()
		replica.catchUp(nova)
		for _, jwt := range jwts {
			replica.expect(want, jwt, "project:web", list)
		}
		if got := replica.publishedKIDs(); !slices.Equal(got, kids) {
			t.Errorf("the replica publishes %s, want %s", got, kids)
		}
	}
	old := public.exchange(root)
	s.signingKeys("retiring signing standby", "rotate")
	kids := s.signingKeys("retiring signing scheduled standby", "rotate")
	s.fails("a rotation is under way", "signing-keys", "rotate")
	child, unrelated := public.exchange(old), public.exchange(root)
	if kidOf(old) != kids[0] || kidOf(child) != kids[1] {
		t.Fatalf("of %s, %s signed and then %s", kids, kidOf(old), kidOf(child))
	}
	expect("allowed", kids, old, child, unrelated)

	kids = s.signingKeys("signing scheduled standby", "withdraw", kids[0])
	expect("credential_invalid", kids, old, child)
	expect("allowed", kids, unrelated)

	kids = s.signingKeys("signing standby", "withdraw", kids[0])
	next := public.exchange(root)
	expect("credential_invalid", kids, unrelated)
	expect("allowed", kids, next)

	kids = s.signingKeys("signing standby", "withdraw", "--all")
	expect("credential_invalid", kids, next)
	last := public.exchange(root)
	s.kill()
	s.restart()
	expect("allowed", kids, last, public.exchange(last))

	s.fails("no signing key has the kid", "signing-keys", "withdraw", kidOf(old))
	s.fails("either one kid, or all", "signing-keys", "withdraw")
	nova.refused(post, api.SigningKeysPath+"/withdraw", `{"all":true}`, 403, problem.NotPermitted)
	contains(t, s.log("audit"), `"event":"signing-keys.rotate"`, `"event":"signing-keys.withdraw"`)
}
