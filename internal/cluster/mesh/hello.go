package mesh

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/internal/clock"
	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
)

const (
	helloTimeout = 3 * time.Second
	// stragglerWait is how long a survey that has an answer waits for the rest.
	stragglerWait = 150 * time.Millisecond
)

// Hello is what a node says of itself.
type Hello struct {
	History store.History `json:"history"`
	// Applied is zero if it has no state to vouch for.
	Applied uint64 `json:"applied"`
	// AgeMS is -1 if the age of its state is unknown.
	AgeMS  int64    `json:"age_ms"`
	Leads  bool     `json:"leads"`
	Voters []string `json:"voters"`

	// Where it answered, and whether its SVID is a voter's.
	Address string `json:"-"`
	Voter   bool   `json:"-"`
}

func (m *Mesh) hello() Hello {
	status := m.Node.Status()
	h := Hello{AgeMS: m.ageMS(), Leads: status.Leads(), Voters: status.Membership.Addresses(0)}
	if status.ID != 0 && status.Need != cluster.NeedsNewStart {
		h.History, h.Applied = status.History, status.Applied
	}
	return h
}

func (m *Mesh) ageMS() int64 {
	if lag, ok := m.Node.Lag(time.Now()); ok {
		return clock.LagMS(lag)
	}
	return -1
}

// Survey greets every node that this one knows of and may trust, and returns
// the answers in the order of Addresses. Callers at one time share a survey. The
// error is a voter's word that this node is barred, or else why none answered.
func (m *Mesh) Survey() ([]Hello, error) {
	answers, err, _ := m.surveys.Do("", func() (any, error) { return m.survey() })
	hellos, _ := answers.([]Hello)
	return hellos, err
}

func (m *Mesh) survey() ([]Hello, error) {
	ctx, cancel := context.WithTimeout(m.life, helloTimeout)
	defer cancel()
	addresses, named := m.Addresses(), m.Join()
	hellos, errs, done := make([]Hello, len(addresses)), make([]error, len(addresses)), make(chan int)
	for i, address := range addresses {
		go func() {
			hellos[i], errs[i] = m.greet(ctx, address, m.self.Role == svid.Learner && slices.Contains(named, address))
			done <- i
		}()
	}
	for range addresses {
		if errs[<-done] == nil {
			defer time.AfterFunc(stragglerWait, cancel).Stop()
		}
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return problem.Is(err, problem.Barred) }); i >= 0 {
		return nil, errs[i]
	}
	if hellos = slices.DeleteFunc(hellos, func(h Hello) bool { return h.Applied == 0 }); len(hellos) == 0 {
		return nil, errors.Join(append([]error{errors.New("no other node with a state answers")}, errs...)...)
	}
	var heard []string
	own := m.Node.Status().History
	for _, h := range hellos {
		if own.ID == "" || h.History.ID == own.ID || h.History.Supersedes(own) {
			heard = append(heard, h.Voters...)
		}
		// If every voter has moved, the membership cannot be mended until they meet.
		if h.Voter && h.History.ID == own.ID {
			heard = append(heard, h.Address)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heard = heard
	return hellos, nil
}

func (m *Mesh) greet(ctx context.Context, address string, peerWillDo bool) (Hello, error) {
	reply, err := m.Client.Do(ctx, http.MethodGet, address, m.Path("hello"), nil, nil, !peerWillDo)
	if err != nil {
		return Hello{}, err
	}
	h, err := reply.Decode[Hello]()
	if err != nil || m.Admit(reply.Peer) != nil {
		if reply.Peer.Role != svid.Voter && !problem.Is(err, problem.Conflict) || err == nil {
			err = errors.New(address + " does not take this node, or has been removed")
		}
		return Hello{}, err
	}
	h.Address, h.Voter = address, reply.Peer.Role == svid.Voter
	return h, nil
}

// Leader returns the leader's address.
func (m *Mesh) Leader() (string, error) {
	status := m.Node.Status()
	if leader, ok := status.Membership.Find(status.Leader); ok && m.current() {
		return leader.Address, nil
	}
	hellos, _ := m.Survey()
	return leaderAmong(hellos, status.History)
}

func leaderAmong(hellos []Hello, history store.History) (string, error) {
	for _, h := range hellos {
		if h.Voter && h.Leads && h.History.ID == history.ID {
			return h.Address, nil
		}
	}
	return "", problem.New(problem.Unavailable, "no leader can be reached")
}
