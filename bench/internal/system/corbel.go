package system

import (
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/proc"
)

const (
	operatorID = "spiffe://corbel.local/corbel/operator/bench"
	// verifyConns is the number of connections that an untimed pass uses.
	verifyConns = 8
	// churnProjects is how many grants are written before the first is deleted again.
	churnProjects = 250
)

// CorbelConfig says how to run one Corbel server.
type CorbelConfig struct {
	// Name names its folder and its log.
	Name    string
	Program string
	// Dataplane is the program of its replicas, if it is to have any.
	Dataplane string
	Flags     []string
	Issuer    *checkapi.Issuer
}

// Corbel is a one-voter Corbel with its default settings, seen only from outside.
type Corbel struct {
	// Records is the size of the applied state, and ApplyTime how long "corbel apply" ran.
	Records   int
	ApplyTime time.Duration

	*node
	config           CorbelConfig
	cloud            *cloud.Cloud
	caller, operator endpoint
	tokens           map[*cloud.Actor]string
}

// StartCorbel starts a server on a new folder and applies the cloud.
func StartCorbel(ctx context.Context, group *proc.Group, config CorbelConfig, c *cloud.Cloud) (*Corbel, error) {
	s, err := startWith(ctx, group, config, func(w io.Writer) (int, error) { return checkapi.WriteState(w, c, config.Issuer) })
	if err != nil {
		return nil, err
	}
	return s, s.hold(ctx, c)
}

// hold gets ready to ask about a cloud that the server has.
func (s *Corbel) hold(ctx context.Context, c *cloud.Cloud) (err error) {
	if s.caller, err = s.endpointFor(ctx, checkapi.CallerID); err != nil {
		return err
	}
	users := c.Asked()
	tokens, err := s.config.Issuer.Tokens(users)
	if err != nil {
		return err
	}
	s.cloud, s.tokens = c, make(map[*cloud.Actor]string, len(tokens))
	for i, user := range users {
		s.tokens[user] = tokens[i]
	}
	return nil
}

// startWith starts a server on a new folder, and applies the records that state writes and counts.
func startWith(ctx context.Context, group *proc.Group, config CorbelConfig, state func(io.Writer) (int, error)) (*Corbel, error) {
	n, err := newNode(group, config.Name, config.Program, append([]string{"serve"}, config.Flags...)...)
	if err != nil {
		return nil, err
	}
	s := &Corbel{node: n, config: config}
	if _, err := s.start(ctx); err != nil {
		return nil, err
	}
	if err := s.apply(ctx, state); err != nil {
		return nil, err
	}
	s.operator, err = s.endpointFor(ctx, operatorID)
	return s, err
}

// Restart stops the server cleanly and starts it again. It returns the time from the new
// process's start until it is ready, and its resident bytes at that moment.
func (s *Corbel) Restart(ctx context.Context) (ready time.Duration, resident uint64, err error) {
	if err := s.process.Stop(); err != nil {
		return 0, 0, err
	}
	if ready, err = s.start(ctx); err != nil {
		return 0, 0, err
	}
	resident, _, err = s.process.Resident()
	return ready, resident, err
}

// Peak returns the most bytes that the server has had resident since it last started.
func (s *Corbel) Peak() (uint64, error) {
	_, peak, err := s.process.Resident()
	return peak, err
}

// Prepare asks every question once and verifies the replies in full, which also shows the
// server each token. The workload that it returns checks the decisions alone.
func (s *Corbel) Prepare(ctx context.Context, questions []cloud.Question) (*load.Workload, error) {
	requests := s.requests(questions)
	return s.scanned(s.caller, requests, questions), s.verify(ctx, requests, questions)
}

func (s *Corbel) verify(ctx context.Context, requests [][]byte, questions []cloud.Question) error {
	strict := s.caller.workload(s.process, requests, func(i int, body []byte) error { return checkapi.Verify(body, questions[i]) })
	return strict.SendAll(ctx, verifyConns)
}

// PrepareSheddable returns checks by a caller, whose 429s are counted and do not fail the run.
func (s *Corbel) PrepareSheddable(ctx context.Context, spiffeID string, questions []cloud.Question) (*load.Workload, error) {
	caller, err := s.endpointFor(ctx, spiffeID)
	caller.sheddable = true
	return s.scanned(caller, s.requests(questions), questions), err
}

// PrepareNewTokens returns count requests, each with a token that the server has never seen.
func (s *Corbel) PrepareNewTokens(questions []cloud.Question, count int) (*load.Workload, error) {
	questions, tokens, err := s.newTokens(questions, count)
	if err != nil {
		return nil, err
	}
	requests := make([][]byte, count)
	for i, q := range questions {
		requests[i] = checkapi.CheckRequest(q, tokens[i])
	}
	workload := s.scanned(s.caller, requests, questions)
	workload.Once = true
	return workload, nil
}

// newTokens returns count questions, going round those given, and a new token for each.
func (s *Corbel) newTokens(questions []cloud.Question, count int) ([]cloud.Question, []string, error) {
	questions = slices.Repeat(questions, count/len(questions)+1)[:count]
	users := make([]*cloud.Actor, count)
	for i, q := range questions {
		users[i] = q.User
	}
	tokens, err := s.config.Issuer.Tokens(users)
	return questions, tokens, err
}

// PrepareWrites returns single-grant writes and deletes that change no question's answer.
func (s *Corbel) PrepareWrites() (*load.Workload, error) {
	projects := make([]*cloud.Target, churnProjects)
	for i := range projects {
		projects[i] = s.cloud.Projects[i*len(s.cloud.Projects)/churnProjects]
	}
	requests, err := checkapi.ChurnRequests(checkapi.ChurnGrants(projects...))
	return s.operator.workload(s.process, requests, func(int, []byte) error { return nil }), err
}

// Profile returns a CPU profile of the server's next seconds.
func (s *Corbel) Profile(ctx context.Context, seconds int) ([]byte, error) {
	return s.operator.ask(ctx, checkapi.Get(fmt.Sprintf("/debug/pprof/profile?seconds=%d", seconds)))
}

func (s *Corbel) requests(questions []cloud.Question) [][]byte {
	requests := make([][]byte, len(questions))
	for i, q := range questions {
		requests[i] = checkapi.CheckRequest(q, s.tokens[q.User])
	}
	return requests
}

func (s *Corbel) scanned(caller endpoint, requests [][]byte, questions []cloud.Question) *load.Workload {
	allowed := expectedAnswers(questions)
	return caller.workload(s.process, requests, func(i int, body []byte) error { return checkapi.Scan(body, allowed[i]) })
}

func (s *Corbel) path(suffix string) string {
	return filepath.Join(s.group.Dir, s.config.Name+suffix)
}

// command returns a corbel command on the server's folder.
func (s *Corbel) command(words []string, args ...string) proc.Command {
	return proc.Command{
		Name:    s.config.Name + "-" + words[0],
		Program: s.config.Program,
		Args:    slices.Concat(words, []string{"--data", s.path("")}, args),
	}
}

// issue has the server issue an SVID, and returns the folder that holds it.
func (s *Corbel) issue(ctx context.Context, spiffeID string) (string, error) {
	dir := s.path("-svid-" + path.Base(path.Dir(spiffeID)) + "-" + path.Base(spiffeID))
	return dir, s.group.Run(ctx, s.command([]string{"svid", "issue"}, "--out", dir, spiffeID))
}

func (s *Corbel) endpointFor(ctx context.Context, spiffeID string) (endpoint, error) {
	dir, err := s.issue(ctx, spiffeID)
	if err != nil {
		return endpoint{}, err
	}
	identity, err := checkapi.LoadIdentity(dir)
	return endpoint{addr: s.internal, identity: identity}, err
}
