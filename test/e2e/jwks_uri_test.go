package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/corbel-iam/corbel/internal/publish"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// keyServer publishes an issuer's keys; with none, it fails.
type keyServer struct {
	url     string
	body    atomic.Pointer[string]
	fetches atomic.Int64
}

func newKeyServer(t *testing.T) *keyServer {
	k := new(keyServer)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		k.fetches.Add(1)
		if body := k.body.Load(); body == nil {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			fmt.Fprint(w, *body)
		}
	}))
	t.Cleanup(server.Close)
	k.url = server.URL
	return k
}

func (k *keyServer) record() string {
	return fmt.Sprintf(`{"kind":"issuer","iss":"https://fetched.example","audience":%q,"speaks_for":["system"],"jwks_uri":%q}`, testkit.Audience, k.url)
}

// rotate publishes a new key in place of the last, beside one that is of no use.
func (k *keyServer) rotate(kid string) *testkit.Issuer {
	issuer := testkit.NewIssuer("https://fetched.example")
	issuer.KeyID = kid
	k.body.Store(new(strings.Replace(string(issuer.Record().JWKS), "[", `[{"kty":"oct","kid":"shared","k":"c2VjcmV0"},`, 1)))
	return issuer
}

func TestAnUnknownKeyBringsTheFetchForward(t *testing.T) {
	t.Parallel()
	s, _ := example(t, "--jwks-interval", "1h")
	keys, nova := newKeyServer(t), s.issue("/service/nova")
	old, replica := keys.rotate("old").Token(sub("rhea")), s.addReplica("r").with(nova)
	replica.reach(s.apply(keys.record()))
	replica.expect("allowed", old, "project:web", list)
	child := s.outside().exchange(old)

	current, fetches := keys.rotate("new").Token(sub("rhea")), keys.fetches.Load()
	replica.expect("credential_invalid", current, "project:web", list)
	if keys.fetches.Load() != fetches {
		t.Error("a check made a node call out")
	}
	var clients sync.WaitGroup
	for range 32 {
		clients.Go(func() {
			if r, err := s.outside().tryForm(publish.TokenPath, exchangeOf(current)); r.status != http.StatusOK {
				t.Errorf("a token with the new key: %v %s", err, r.body)
			}
		})
	}
	if clients.Wait(); keys.fetches.Load() != fetches+1 {
		t.Errorf("one new key took %d fetches", keys.fetches.Load()-fetches)
	}
	replica.catchUp(s.with(nova))
	replica.expect("allowed", current, "project:web", list)
	replica.expect("credential_invalid", old, "project:web", list)
	replica.expect("credential_invalid", child, "project:web", list)
	if export := s.run("", "export"); !strings.Contains(export, keys.record()) {
		t.Errorf("the export lacks the record as it was written:\n%s", export)
	}
}

func TestFetchedKeysFollowTheProviderAndOutlastItsFailures(t *testing.T) {
	t.Parallel()
	s, _ := example(t, "--jwks-interval", "50ms")
	keys, nova := newKeyServer(t), s.as("/service/nova")
	_, stderr, err := corbel(t, keys.record(), "apply", "--data", s.dir, "-")
	testkit.OK(t, err)
	contains(t, stderr, `warning: the keys of issuer "https://fetched.example" were not fetched`, "502")
	contains(t, s.as("/corbel/operator/ops").ok(get, "/metrics", "").body, `corbel_jwks_fetch_failures_total{iss="https://fetched.example"}`)

	rhea := keys.rotate("first").Token(sub("rhea"))
	nova.eventually(true, rhea, "project:web")
	for _, body := range []*string{nil, new("<html>"), new(`{"keys":[]}` + strings.Repeat(" ", 1<<20))} {
		keys.body.Store(body)
		// Once a second fetch has begun, the first has been dealt with.
		want := keys.fetches.Load() + 2
		testkit.Eventually(t, "the keys are fetched twice", func() bool { return keys.fetches.Load() >= want })
		nova.expect("allowed", rhea, "project:web", list)
	}
	keys.body.Store(new(`{"keys":[]}`))
	nova.eventually(false, rhea, "project:web")

	rhea = keys.rotate("second").Token(sub("rhea"))
	nova.eventually(true, rhea, "project:web")
	s.apply(newKeyServer(t).record())
	nova.expect("credential_invalid", rhea, "project:web", list)

	_, stderr, _ = corbel(t, (&keyServer{url: "http://id.example/keys"}).record(), "apply", "--data", s.dir, "--dry-run", "-")
	contains(t, stderr, "jwks_uri must be an https:// URL")
}
