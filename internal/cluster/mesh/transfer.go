package mesh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"
	"golang.org/x/time/rate"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/svid"
)

const (
	ageHeader   = "X-Corbel-Age-Ms"
	indexHeader = "X-Corbel-Index"
	// transferIdle is how long a transfer may stand still.
	transferIdle = 15 * time.Second
	// Learners may have the whole state read for them this many at a time, half of
	// them for one identity; and each identity once in transferPace, after a burst.
	maxTransfers  = 4
	transferPace  = 5 * time.Second
	transferBurst = 8
)

// transfers keeps learners from occupying a node with reading its whole state.
type transfers struct {
	mu      sync.Mutex
	running []string // by identity
	paces   map[string]*rate.Limiter
}

func (t *transfers) begin(by svid.Peer) (end func(), _ error) {
	if by.Role == svid.Voter {
		return func() {}, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	id := by.ID.String()
	own := func(other string) bool { return other == id }
	if t.paces == nil {
		t.paces = make(map[string]*rate.Limiter)
	}
	if t.paces[id] == nil {
		t.paces[id] = rate.NewLimiter(rate.Every(transferPace), transferBurst)
	}
	if len(t.running) == maxTransfers || len(t.running)-len(slices.DeleteFunc(slices.Clone(t.running), own)) == maxTransfers/2 || !t.paces[id].Allow() {
		return nil, problem.New(problem.Unavailable, "this node is busy seeding; try again shortly")
	}
	t.running = append(t.running, id)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		i := slices.IndexFunc(t.running, own)
		t.running = slices.Delete(t.running, i, i+1)
	}, nil
}

// withState calls send with a snapshot, whose age and index are in the reply's header.
func (m *Mesh) withState(c *route.Call, send func(*store.Snapshot, io.Writer) error) error {
	end, err := m.transfers.begin(c.By)
	if err != nil {
		return err
	}
	defer end()
	hello := m.hello() // before the snapshot, so that the age cannot be understated
	var refusal error
	err = m.Node.Store().Read(func(snap *store.Snapshot) error {
		switch {
		case hello.Applied == 0 || snap.History().ID != hello.History.ID:
			refusal = problem.New(problem.Unavailable, "this node has no state to give")
		case c.By.Role == svid.Voter && snap.Stage().Parts > 0:
			// A seed leaves out staged parts, and a voter must hold all that it acknowledges.
			refusal = problem.New(problem.Unavailable, "a large write is under way")
		default:
			c.W.Header().Set(ageHeader, strconv.FormatInt(hello.AgeMS, 10))
			c.W.Header().Set(indexHeader, strconv.FormatUint(snap.Applied().Index, 10))
			return cmp.Or(http.NewResponseController(c.W).Flush(), send(snap, c.Stream(transferIdle)))
		}
		return nil
	})
	if err != nil {
		route.Abort()
	}
	return refusal
}

func (m *Mesh) serveState(c *route.Call) error {
	return m.withState(c, func(snap *store.Snapshot, w io.Writer) error {
		out := s2.NewWriter(w, s2.WriterConcurrency(1))
		_, err := snap.Send(out)
		return cmp.Or(err, out.Close())
	})
}

func (m *Mesh) serveDigest(c *route.Call) error {
	c.TakeTime()
	return m.withState(c, func(snap *store.Snapshot, w io.Writer) error {
		digest, err := snap.Send(io.Discard)
		if err == nil {
			_, err = w.Write(digest[:])
		}
		return err
	})
}

func (m *Mesh) fetch(ctx context.Context, from Hello, name string) (svid.Reply, error) {
	reply, err := m.Client.Do(ctx, http.MethodGet, from.Address, m.Path(name), nil, nil, from.Voter)
	if err == nil && reply.StatusCode != http.StatusOK {
		defer reply.Body.Close()
		err = problem.Read(reply.Response)
	}
	return reply, err
}

// errInstall marks a failure of this node's own disk.
var errInstall = errors.New("install a seed")

// seed takes the state of another node, along with its age.
func (m *Mesh) seed(ctx context.Context, from Hello) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled, start := time.AfterFunc(transferIdle, cancel), time.Now()
	defer stalled.Stop()
	reply, err := m.fetch(ctx, from, "state")
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	seed, err := m.Node.Store().Receive(s2.NewReader(onRead{reply.Body, func() { stalled.Reset(transferIdle) }}))
	if err != nil {
		return err
	}
	defer seed.Discard()
	if seed.History.ID != from.History.ID {
		return errors.New("the node changed its history meanwhile")
	}
	standing := store.Standing{Unverified: !from.Voter}
	if age, err := strconv.ParseInt(reply.Header.Get(ageHeader), 10, 32); err == nil && age >= 0 {
		standing.FreshAt = start.Add(-time.Duration(age) * time.Millisecond)
	}
	if err := m.Node.Install(seed, standing); err != nil {
		return errors.Join(errInstall, err)
	}
	m.Log.Info("seeded", "from", from.Address, "index", seed.Applied.Index, "history", seed.History.ID, "took", time.Since(start).String())
	time.AfterFunc(time.Second, debug.FreeOSMemory)
	return nil
}

// beginVerifying has a voter digest its state, and returns a function that
// compares this node's with it. This node has to pass through the voter's index
// for that, so it must not follow the log before this returns.
func (m *Mesh) beginVerifying(ctx context.Context, voter Hello) (finish func(), _ error) {
	ctx, cancel := context.WithCancel(ctx)
	stalled := time.AfterFunc(transferIdle, cancel)
	reply, err := m.fetch(ctx, voter, "digest")
	if stalled.Stop(); err != nil {
		cancel()
		return nil, err
	}
	index, _ := strconv.ParseUint(reply.Header.Get(indexHeader), 10, 64) // zero has been passed
	own, err := m.Node.DigestAt(index)
	if err != nil {
		cancel()
		// No voter can be behind an honest peer for long, and the leader never is.
		if voter.Leads && voter.AgeMS >= 0 && voter.AgeMS < currentLag.Milliseconds() {
			m.Node.Distrust(errors.New("the seed is ahead of the leader"))
		}
		return nil, errors.Join(err, reply.Body.Close())
	}
	return func() {
		defer cancel()
		defer reply.Body.Close()
		ours, err := own(ctx)
		defer time.AfterFunc(10*time.Minute, cancel).Stop()
		theirs, readErr := io.ReadAll(io.LimitReader(reply.Body, int64(len(ours))))
		switch {
		case err != nil || readErr != nil: // it is tried again
		case bytes.Equal(ours[:], theirs):
			m.Node.Verified()
			m.Log.Info("the seed agrees with a voter's state", "index", index)
		default:
			m.Node.Distrust(errors.New("the seed differs from a voter's state"))
		}
	}, nil
}
