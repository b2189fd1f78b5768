package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/spiffe/go-spiffe/v2/workloadapi"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
)

// A node works from its own copy of its SVID, in its data folder. That is where
// the command line finds it, and it lets the node start while the source is away.

const (
	identityInterval = 500 * time.Millisecond
	// workloadWait is how long a node with no copy yet waits for the Workload API.
	workloadWait = 30 * time.Second
)

// OpenIdentity returns the node's SVID, or nil if it has none and is given none.
func (s *Server) OpenIdentity(ctx context.Context, role svid.Role) (*svid.Identity, error) {
	own, ownErr := svid.Load(s.Data.SVID())
	var given svid.Files
	var err error
	switch {
	case s.WorkloadAPI != "":
		given, err = s.watchWorkload(ctx, role, own == nil)
	case s.SVID != "":
		s.given = func() (svid.Files, error) { return svid.ReadFiles(s.SVID) }
		given, err = s.given()
	case errors.Is(ownErr, fs.ErrNotExist):
		return nil, nil
	case ownErr != nil:
		s.Log.Warn("this node's own copy of its SVID is damaged, and is passed over", "reason", ownErr)
		return nil, nil
	default:
		return own, nil
	}
	if err != nil && own != nil {
		s.Log.Warn("this node starts with its own copy of its SVID", "reason", err)
		return own, nil
	}
	material, parseErr := given.Parse()
	switch err := cmp.Or(err, parseErr); {
	case err != nil:
		return nil, fmt.Errorf("read the SVID: %w", err)
	case svid.RoleOf(material.SVID.ID) != role:
		return nil, fmt.Errorf("%s is not for this kind of node: the path must start with %s", material.SVID.ID, role.Path())
	case own != nil && own.ID() != material.SVID.ID:
		return nil, fmt.Errorf("the data folder belongs to %s, and the SVID is for %s", own.ID(), material.SVID.ID)
	}
	// The node may have renewed its copy since it was given this one.
	if s.lastGiven = given; own != nil && own.Current().Leaf().NotBefore.After(material.Leaf().NotBefore) && own.Current().CheckDates(time.Now()) == nil {
		return own, nil
	}
	if err := given.Write(s.Data.SVID()); err != nil {
		return nil, err
	}
	return svid.Load(s.Data.SVID())
}

// workload keeps the latest SVID of one role from the SPIFFE Workload API.
type workload struct {
	role    svid.Role
	latest  atomic.Pointer[svid.Files]
	arrived context.CancelFunc
	fail    func(error)
}

func (w *workload) OnX509ContextUpdate(update *workloadapi.X509Context) {
	for _, id := range update.SVIDs {
		bundle, ok := update.Bundles.Get(id.ID.TrustDomain())
		if !ok || svid.RoleOf(id.ID) != w.role {
			continue
		}
		cert, key, err := id.Marshal()
		roots, rootsErr := bundle.Marshal()
		if cmp.Or(err, rootsErr) == nil {
			w.latest.Store(&svid.Files{Cert: cert, Key: key, Bundle: roots})
			w.arrived()
			return
		}
	}
	w.fail(fmt.Errorf("it gave no SVID whose path starts with %s", w.role.Path()))
}

func (w *workload) OnX509ContextWatchError(err error) { w.fail(err) }

func (s *Server) watchWorkload(ctx context.Context, role svid.Role, wait bool) (svid.Files, error) {
	if err := workloadapi.ValidateAddress(s.WorkloadAPI); err != nil {
		return svid.Files{}, fmt.Errorf("--workload-api: %w", err)
	}
	first, arrived := context.WithTimeout(ctx, workloadWait)
	defer arrived()
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.OnClose(func() error { stop(); return nil })
	w := &workload{role: role, arrived: arrived, fail: func(err error) {
		if watching.Err() == nil {
			s.Log.Warn("the Workload API gives no SVID", "reason", err)
		}
	}}
	// It reconnects by itself, and ends with its context.
	go func() { _ = workloadapi.WatchX509Context(watching, w, workloadapi.WithAddr(s.WorkloadAPI)) }()
	s.given = func() (svid.Files, error) {
		if files := w.latest.Load(); files != nil {
			return *files, nil
		}
		return svid.Files{}, errors.New("the Workload API has given no SVID yet")
	}
	if wait {
		<-first.Done()
	}
	return s.given()
}

// keepIdentity follows the SVID's source and, on the built-in CA, the
// replicated bundle; and calls renew when that is due.
func (s *Server) keepIdentity(renew func(context.Context) error) {
	s.Keep("this node keeps the SVID it has", identityInterval, func(ctx context.Context) error {
		return errors.Join(s.adoptGiven(), s.followCA(ctx, renew), s.identityReady())
	})
}

func (s *Server) identityReady() error {
	if err := s.Client.Current().CheckDates(time.Now()); err != nil {
		return problem.Newf(problem.Unavailable, "no client will accept this node, as %v: if the clock is right, give it another through --svid or --workload-api", err)
	}
	return nil
}

func (s *Server) adoptGiven() error {
	if s.given == nil {
		return nil
	}
	files, err := s.given()
	if err != nil || files.Equal(s.lastGiven) {
		return err
	}
	// Files that are half replaced fail here, and are read again.
	if err = s.Client.Replace(files); err == nil {
		s.lastGiven = files
	}
	return err
}

func (s *Server) followCA(ctx context.Context, renew func(context.Context) error) error {
	// Only a state that is current, and a voter's, may say whom to trust.
	lag, known := s.Node.Lag(time.Now())
	status := s.Node.Status()
	bundle, builtin := s.Node.Store().Peek(schema.Bundle)
	before := s.Client.Current()
	var err error
	switch {
	case !builtin:
		return nil
	case known && lag <= 2*time.Second && !status.Unverified:
		err = s.Client.Replace(svid.Files{Cert: before.Cert, Key: before.Key, Bundle: []byte(bundle)})
	case !status.Votes() || before.CheckDates(time.Now()) == nil:
		return nil // but a voter whose SVID is out of date can be current again only once it has signed another
	}
	if err == nil && s.Client.Current().RenewalDue(time.Now()) {
		if err = renew(ctx); err == nil {
			s.Log.Info("this node renewed its SVID", "expires_at", s.Client.Current().Leaf().NotAfter)
		}
	}
	// So that the folder can still start a node that has lost its data. It may well be read-only.
	if after := s.Client.Current(); after != before && s.SVID != "" && after.Write(s.SVID) == nil {
		s.lastGiven = after.Files
	}
	return err
}
