package mesh

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/svid"
)

const (
	protocol      = "corbel-raft"
	memberHeader  = "X-Corbel-Member"
	historyHeader = "X-Corbel-History"

	queueLength  = 4096
	pingInterval = 500 * time.Millisecond
	// A link that brings nothing for this many pings is dead.
	silentPings = 6

	maxVoterMessage   = 64 << 20
	maxLearnerMessage = 256
	maxLinksPerMember = 4
	// What a learner may send each second: messages, and of those the ones that make the leader work.
	learnerMessages, learnerRequests = 20_000, 100
	// Each probe makes Raft send every member a heartbeat. Learners need no more than these.
	learnerBeat = 50 * time.Millisecond
)

// link is a connection that carries Raft's messages both ways. It begins as an
// HTTP request, and so shares the internal listener and its authentication.
type link struct {
	to       cluster.Sender
	history  string
	own      uint64
	dialled  bool
	client   *svid.Connection
	queue    chan *raftpb.Message
	silent   atomic.Int32
	lastBeat time.Time // guarded by Mesh.mu
}

func (m *Mesh) send(msg *raftpb.Message) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	links := m.links[msg.GetTo()]
	if len(links) == 0 {
		return false
	}
	l := links[len(links)-1] // an older one may be dead without knowing it yet
	if !l.to.Trusted && msg.GetType() == raftpb.MsgHeartbeat {
		if time.Since(l.lastBeat) < learnerBeat {
			return true
		}
		l.lastBeat = time.Now()
	}
	select {
	case l.queue <- msg:
		return true
	default:
		return false
	}
}

// Linked reports whether this node has a live link to a member, and whether it
// reached that member at its address.
func (m *Mesh) Linked(id uint64) (linked, dialled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.links[id]) > 0, slices.ContainsFunc(m.links[id], func(l *link) bool { return l.dialled })
}

func (m *Mesh) newLink(client *svid.Connection, header http.Header, dialled bool) (*link, error) {
	peer, err := client.Peer(time.Now())
	id, _ := strconv.ParseUint(header.Get(memberHeader), 10, 64) // zero is no member's
	l := &link{
		to: cluster.Sender{ID: id, SpiffeID: peer.ID.String(), Trusted: peer.Role == svid.Voter}, client: client, dialled: dialled,
		history: header.Get(historyHeader), own: m.Node.Status().ID, queue: make(chan *raftpb.Message, queueLength),
	}
	return l, cmp.Or(err, m.vet(l))
}

// vet binds the member that a link speaks for to its SVID. It is repeated for
// as long as the link lasts.
func (m *Mesh) vet(l *link) error {
	peer, err := l.client.Peer(time.Now())
	if err := cmp.Or(err, m.Admit(peer)); err != nil {
		return err
	}
	status := m.Node.Status()
	switch member, known := status.Membership.Find(l.to.ID); {
	case status.ID == 0 || status.ID != l.own || l.to.ID == 0 || l.to.ID == status.ID:
		return problem.New(problem.Unavailable, "one end of the link has no state")
	case l.history != status.History.ID:
		return problem.New(problem.ForeignVersion, "the other end has another history")
	case known && member.SpiffeID != l.to.SpiffeID || !known && !l.to.Trusted:
		return problem.Newf(problem.NotPermitted, "%s is not the member that it speaks for", peer.ID)
	}
	return nil
}

func (m *Mesh) linkHeader() http.Header {
	status := m.Node.Status()
	return http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {protocol},
		memberHeader: {strconv.FormatUint(status.ID, 10)}, historyHeader: {status.History.ID},
	}
}

func (m *Mesh) serveLink(c *route.Call) error {
	l, err := m.newLink(svid.ConnectionOf(c.R), c.R.Header, false)
	if err != nil {
		return err
	}
	conn, buffered, err := http.NewResponseController(c.W).Hijack()
	if err != nil {
		return problem.New(problem.BadRequest, "a link needs HTTP/1.1")
	}
	defer conn.Close()
	upgrade := http.Response{StatusCode: http.StatusSwitchingProtocols, ProtoMajor: 1, ProtoMinor: 1, Header: m.linkHeader()}
	// The caller sends nothing before it has the reply, so nothing is lost with the buffer.
	if cmp.Or(conn.SetDeadline(time.Time{}), upgrade.Write(buffered), buffered.Flush()) == nil {
		m.Log.Debug("a link ended", "from", l.to.SpiffeID, "reason", m.carry(m.life, l, conn))
	}
	return nil
}

// dial keeps a link to the voter at address, for as long as it lasts.
func (m *Mesh) dial(ctx context.Context, address string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	patience := time.AfterFunc(helloTimeout, cancel)
	reply, err := m.Client.Do(ctx, http.MethodGet, address, m.Path("link"), m.linkHeader(), nil, true)
	if patience.Stop(); err != nil {
		return err
	}
	defer reply.Body.Close()
	conn, upgraded := reply.Body.(io.ReadWriteCloser)
	if !upgraded || reply.StatusCode != http.StatusSwitchingProtocols {
		return problem.Read(reply.Response)
	}
	l, err := m.newLink(reply.Server, reply.Header, true)
	if err != nil {
		return err
	}
	return m.carry(ctx, l, conn)
}

func (m *Mesh) carry(ctx context.Context, l *link, conn io.ReadWriteCloser) error {
	m.mu.Lock()
	crowded := len(m.links[l.to.ID]) >= maxLinksPerMember
	if !crowded {
		m.links[l.to.ID] = append(m.links[l.to.ID], l)
	}
	m.mu.Unlock()
	if crowded {
		return errors.New("too many links to one member")
	}
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.links[l.to.ID] = slices.DeleteFunc(m.links[l.to.ID], func(other *link) bool { return other == l }); len(m.links[l.to.ID]) == 0 {
			delete(m.links, l.to.ID)
		}
	}()
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	group.Go(func() error { return l.write(ctx, conn) })
	group.Go(func() error { return l.read(ctx, conn, m.Node) })
	group.Go(func() error { return m.watch(ctx, l) })
	return group.Wait()
}

func (m *Mesh) watch(ctx context.Context, l *link) error {
	for ticks := time.Tick(pingInterval); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticks:
		}
		if l.silent.Add(1) > silentPings {
			return errors.New("the link has gone silent")
		}
		if err := m.vet(l); err != nil {
			return err
		}
		select {
		case l.queue <- &raftpb.Message{Commit: new(uint64(m.Node.Clock().Tell().UnixMilli()))}: // a ping: from nobody, with the time
		default:
		}
	}
}

func (l *link) write(ctx context.Context, conn io.Writer) (err error) {
	for out := bufio.NewWriterSize(conn, 16<<10); err == nil; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case msg := <-l.queue:
			if _, err = protodelim.MarshalTo(out, msg); err == nil && len(l.queue) == 0 {
				err = out.Flush()
			}
		}
	}
	return err
}

func (l *link) read(ctx context.Context, conn io.Reader, node *cluster.Node) error {
	in := bufio.NewReaderSize(onRead{conn, func() { l.silent.Store(0) }}, 16<<10)
	options := protodelim.UnmarshalOptions{MaxSize: maxLearnerMessage}
	if l.to.Trusted {
		options.MaxSize = maxVoterMessage
	}
	messages, requests := rate.NewLimiter(learnerMessages, learnerMessages/10), rate.NewLimiter(learnerRequests, learnerRequests)
	for {
		msg := new(raftpb.Message)
		err := options.UnmarshalFrom(in, msg)
		if err == nil && !l.to.Trusted {
			err = messages.Wait(ctx)
		}
		if err != nil {
			return err
		}
		if msg.From == nil && msg.Commit != nil && l.to.Trusted {
			node.Clock().Hear(l.to.SpiffeID, time.UnixMilli(int64(msg.GetCommit())))
		}
		if acknowledges := msg.GetType() == raftpb.MsgAppResp && !msg.GetReject(); msg.From != nil && (l.to.Trusted || acknowledges || requests.Allow()) {
			node.Step(l.to, msg)
		}
	}
}

// onRead tells of each sign of life from a reader.
type onRead struct {
	io.Reader
	alive func()
}

func (r onRead) Read(p []byte) (int, error) {
	defer r.alive()
	return r.Reader.Read(p)
}
