package cluster

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// Need is what a node lacks that the log cannot give it.
type Need uint8

// The needs, each greater than the one before.
const (
	NeedsNothing Need = iota
	// NeedsSeed means that the entries it lacks have been compacted away.
	NeedsSeed
	// NeedsNewStart means that its own copy is unsound: it needs a voter's, as a new member.
	NeedsNewStart
)

// Found makes st the one voter of a new line of history, which starts from the
// state that st has, if any, and ops.
func Found(st *store.Store, self Member, ops []store.Op) error {
	var old store.History
	var membership Membership
	err := st.Read(func(snap *store.Snapshot) (err error) {
		old = snap.History()
		membership, err = decodeMembership(snap.Membership())
		return err
	})
	self.ID, self.Voter = RandomID(), true
	encoded, encodeErr := json.Marshal(Membership{Members: []Member{self}, Barred: membership.Barred})
	if err := cmp.Or(err, encodeErr); err != nil {
		return err
	}
	id := hex.EncodeToString(binary.BigEndian.AppendUint64(nil, RandomID()))
	history := store.History{ID: id, Lineage: cmp.Or(old.Lineage, id), BegunAt: time.Now().UTC()}
	if !history.BegunAt.After(old.BegunAt) {
		history.BegunAt = old.BegunAt.Add(time.Second)
	}
	return st.Found(self.ID, history, encoded, ops)
}

// Salvage applies every entry that a stopped voter has, and takes it out of its
// group, ready for Found. An entry that it has not seen commit may still have
// been acknowledged by another voter, so none is left out.
func Salvage(st *store.Store) error {
	saved, err := st.LoadLog()
	if err != nil {
		return err
	}
	var entries []store.Entry
	for _, e := range saved.Entries[saved.Applied.Index-saved.Start.Index:] {
		entry, _, err := toEntry(e)
		if err != nil {
			return err
		}
		entries = append(entries, entry)
	}
	if _, err := st.Apply(entries, true); err != nil {
		return err
	}
	if err := st.SaveStanding(store.Standing{Salvaged: true}); err != nil {
		return err
	}
	return st.Leave()
}

// Distrust marks the node's copy of the state as unsound. It stops vouching for it.
func (n *Node) Distrust(why error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.distrust(why)
}

func (n *Node) distrust(why error) {
	if n.need != NeedsNewStart {
		n.cfg.Log.Warn("this node needs a voter's state", "reason", why)
	}
	n.need = NeedsNewStart
	n.freshAt.Store(nil)
}

// Install replaces the node's state with seed, unless that would be no gain.
func (n *Node) Install(seed *store.Seed, standing store.Standing) error {
	n.working.Lock()
	defer n.working.Unlock()
	n.mu.Lock()
	status := n.status()
	how := store.Installation{MemberID: n.id, Standing: standing}
	switch {
	case n.id == 0 || n.need == NeedsNewStart || seed.History.ID != n.history.ID:
		how.MemberID = RandomID()
		n.freshAt.Store(nil)
	case status.Leads() || seed.Applied.Index <= status.Committed:
		n.need = NeedsNothing
		n.mu.Unlock()
		return nil
	default:
		// It may have acknowledged later entries, and must not forget them.
		term, err := n.log.Term(seed.Applied.Index)
		how.KeepTail = err == nil && term == seed.Applied.Term
	}
	n.raft = nil // no message may be answered from the old log from here on
	n.mu.Unlock()

	if err := n.cfg.Store.Install(seed, how); err != nil {
		return err
	}
	if err := n.onApply(store.Update{Applied: seed.Applied, Reload: true}); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	_, err := n.load()
	n.inherit(standing)
	n.capture.abandon()
	n.settle()
	return err
}

// capture is a wish for a snapshot at one index.
type capture struct {
	index uint64
	taken chan *store.Snapshot
}

// limit cuts entries short at the wanted index.
func (c *capture) limit(entries []store.Entry) []store.Entry {
	if c != nil {
		if i := slices.IndexFunc(entries, func(e store.Entry) bool { return e.Index == c.index }); i >= 0 {
			return entries[:i+1]
		}
	}
	return entries
}

func (c *capture) abandon() {
	if c != nil && c.index != 0 {
		c.index = 0
		close(c.taken)
	}
}

func (n *Node) takeCapture() {
	if c := n.capture; c != nil && c.index == n.applied.Index {
		c.taken <- n.cfg.Store.Snapshot()
		c.abandon()
	}
}

// ErrPassed means that the node will never be at the index that was asked for.
var ErrPassed = errors.New("this node is past that index")

// DigestAt returns a function that waits for the node to reach index, and gives
// the digest of its state there. The function must be called.
func (n *Node) DigestAt(index uint64) (func(context.Context) (store.Digest, error), error) {
	n.working.Lock() // so that no entry is half way through
	defer n.working.Unlock()
	n.mu.Lock()
	defer n.mu.Unlock()
	if index < n.applied.Index {
		return nil, ErrPassed
	}
	c := &capture{index, make(chan *store.Snapshot, 1)}
	n.capture.abandon()
	n.capture = c
	n.takeCapture()
	return func(ctx context.Context) (store.Digest, error) {
		defer context.AfterFunc(ctx, func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			c.abandon()
		})()
		snap := <-c.taken
		if snap == nil {
			return store.Digest{}, ErrPassed
		}
		digest, err := snap.Send(io.Discard)
		return digest, cmp.Or(snap.Close(), err)
	}, nil
}

// Verified notes that the state has been found equal to a voter's.
func (n *Node) Verified() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unverified = false
}
