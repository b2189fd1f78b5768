package client_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/corbel-iam/corbel/client"
	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/serve"
	"github.com/corbel-iam/corbel/internal/testkit"
	"github.com/corbel-iam/corbel/internal/voter"
)

const (
	list   = "compute:servers:list"
	show   = "compute:servers:show"
	remove = "compute:servers:delete"
	// patient is a timeout that a busy machine does not reach.
	patient = time.Minute
)

// The tests and examples share one real voter, which holds the example cloud.
var (
	node     *serve.Server
	operate  *admin.Client
	issuer   = testkit.NewIssuer("https://id.example")
	scratch  string
	replicas []string
	svidDir  string

	web = client.Project("web")
)

func TestMain(m *testing.M) {
	scratch = testkit.Must(os.MkdirTemp("", "corbel-client-"))
	defer os.RemoveAll(scratch)
	var options voter.Options
	testkit.Must(kong.Must(&options).Parse([]string{
		"--data", filepath.Join(scratch, "data"), "--listen", "127.0.0.1:0", "--internal-listen", "127.0.0.1:0",
	}))
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	started := make(chan *serve.Server)
	running.Go(func() {
		if err := voter.Run(ctx, options, testkit.Quiet, func(s *serve.Server) { started <- s }); err != nil {
			panic(err)
		}
	})
	node = <-started
	for ticks := time.Tick(5 * time.Millisecond); node.Ready() != nil; {
		<-ticks
	}
	operate = testkit.Must(admin.Open(options.Data))
	defer operate.Close()
	apply(string(examples.Cloud))
	apply(string(testkit.JSON(iam.Change{Record: issuer.Record()})))
	replicas, svidDir = []string{node.InternalAddr.String()}, issue("/service/nova")
	slog.SetDefault(testkit.Quiet)
	m.Run()
}

// apply writes records, and returns what "corbel apply" prints.
func apply(records ...string) []byte {
	file := admin.File{Name: "-", Text: strings.NewReader(strings.Join(records, "\n"))}
	return testkit.JSON(testkit.Must(operate.Apply(context.Background(), false, file)))
}

// write is apply for its version.
func write(records ...string) client.Version {
	var written struct {
		Version client.Version `json:"version"`
	}
	if err := json.Unmarshal(apply(records...), &written); err != nil {
		panic(err)
	}
	return written.Version
}

// issue returns the folder of a new SVID.
func issue(path string) string {
	dir := filepath.Join(scratch, rand.Text())
	testkit.Must(operate.IssueSVID(context.Background(), operator.SVIDRequest{SpiffeID: "spiffe://corbel.local" + path}, dir))
	return dir
}

func tokenOf(user string) string { return issuer.Token(fmt.Sprintf(`{"sub":%q}`, user)) }

// newMember adds a user who is a member of web, and returns the record that revokes that.
func newMember() (user, revoke string) {
	user = rand.Text()
	grant := `"kind":"grant","actor":"user:` + user + `","role_id":"member","target":"project:web"`
	apply(fmt.Sprintf(`{"kind":"user","id":%q,"name":%[1]q,"domain_id":"acme"}`, user), "{"+grant+"}")
	return user, "{" + grant + `,"delete":true}`
}

// connect fills in what cfg lacks.
func connect(t testing.TB, cfg client.Config) *client.Client {
	if cfg.Replicas == nil {
		cfg.Replicas = replicas
	}
	if cfg.SVIDDir == "" && cfg.Source == nil {
		cfg.SVIDDir = svidDir
	}
	if cfg.Timeout == 0 {
		cfg.Timeout = patient
	}
	c := testkit.Must(client.New(cfg))
	t.Cleanup(c.Close)
	return c
}

// requestsAbout counts the lines of the voter's decision log that name a user.
func requestsAbout(user string) int {
	return bytes.Count(testkit.Must(os.ReadFile(filepath.Join(scratch, "data", "logs", "decisions.jsonl"))), []byte(`"subject":"`+user+`"`))
}

// logbook collects a client's log.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logbook) logger() *slog.Logger { return slog.New(slog.NewJSONHandler(l, nil)) }

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want %s in:\n%.2000s", want, text)
		}
	}
}
