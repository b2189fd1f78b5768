// Package backup writes a cluster's state to one file, and makes data folders
// from such a file or from a voter that has lost its quorum.
package backup

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/corbel-iam/corbel/internal/cluster"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// format 1 had no content.
const format = 2

// header is the file's first line. Each group's state follows, compressed: the
// authorization group's, then any secrets group's, and then any dump of the content.
type header struct {
	Format int `json:"corbel_backup"`
	// TakenAt is a time at which the state was current.
	TakenAt time.Time `json:"taken_at"`
	Groups  int       `json:"groups"`
	Content bool      `json:"content,omitzero"`
}

// Write writes a backup. The content is read last, so it has all that the records refer to.
func Write(ctx context.Context, w io.Writer, takenAt time.Time, tenants *content.Store, groups ...*store.Snapshot) error {
	h := header{format, takenAt.UTC(), len(groups), !tenants.Unused()}
	line, err := json.Marshal(h)
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	out := s2.NewWriter(w, s2.WriterConcurrency(1))
	for _, snap := range groups {
		if err == nil {
			_, err = snap.Send(out)
		}
	}
	if err == nil && h.Content {
		err = tenants.Dump(ctx, out)
	}
	return cmp.Or(err, out.Close())
}

func readHeader(r io.Reader) (h header, states io.Reader, _ error) {
	in := bufio.NewReaderSize(r, 64<<10)
	line, _ := in.ReadSlice('\n') // whatever is wrong shows next
	switch err := json.Unmarshal(line, &h, json.RejectUnknownMembers(true)); {
	case h.Format < 1:
		return h, nil, errors.New("this is not a Corbel backup")
	case h.Format > format:
		return h, nil, fmt.Errorf("the backup has format %d, and this release reads formats up to %d: run a newer release", h.Format, format)
	case err != nil || h.Groups < 1 || h.Groups > 2:
		return h, nil, errors.New("the backup's first line is damaged")
	}
	return h, s2.NewReader(in), nil
}

func withStore(dir string, log *slog.Logger, use func(*store.Store) error) error {
	st, err := store.Open(dir, log, schema.LaterRecords)
	if err != nil {
		return err
	}
	return errors.Join(use(st), st.Close())
}

// Restore fills an empty data folder from a backup, and returns when that was taken.
//
// With the tier keys it makes a voter's folder, which begins a new history when
// it is first served. With nil it makes a replica's, in the backup's own
// history, and leaves the secrets group and the content out.
func Restore(ctx context.Context, dir datadir.Dir, r io.Reader, keys *secrets.Keyring, log *slog.Logger) (_ time.Time, err error) {
	h, states, err := readHeader(r)
	if err != nil {
		return time.Time{}, err
	}
	kind, groups, how := datadir.Voter, []string{dir.Store(), dir.Secrets()}[:h.Groups], store.Installation{}
	if keys == nil {
		kind, groups = datadir.Replica, groups[:1]
		how = store.Installation{MemberID: cluster.RandomID(), Standing: store.Standing{FreshAt: h.TakenAt, Unverified: true}}
	}
	for _, path := range []string{dir.Store(), dir.Secrets(), dir.Content()} {
		if _, err := os.Stat(path); err == nil {
			return time.Time{}, fmt.Errorf("%s holds a state already: restore into an empty folder", dir)
		}
	}
	release, err := dir.Claim(kind)
	if err != nil {
		return time.Time{}, err
	}
	// Each store gets its name only at the end, so that a restore that fails leaves no state to serve.
	const unfinished = ".restoring"
	defer func() {
		for _, path := range groups {
			err = errors.Join(err, os.RemoveAll(path+unfinished))
		}
		err = errors.Join(err, release())
	}()
	for _, path := range groups {
		if err := withStore(path+unfinished, log, func(st *store.Store) error { return install(st, states, how, keys) }); err != nil {
			return time.Time{}, err
		}
	}
	if keys != nil && h.Content {
		groups = append(groups, dir.Content())
		if err := content.Load(ctx, dir.Content()+unfinished, states); err != nil {
			return time.Time{}, fmt.Errorf("read the backup's content: %w", err)
		}
	}
	if keys != nil {
		// No checksum covers the first line, which says how much follows.
		if n, err := io.Copy(io.Discard, states); err != nil || n > 0 && !h.Content {
			return time.Time{}, errors.Join(errors.New("the backup is damaged: it does not end where it should"), err)
		}
		var own *secrets.Keyring
		if own, err = secrets.OpenKeyring(dir.TierKey()); err == nil {
			err = own.Add(keys.Keys())
		}
	}
	for i := len(groups) - 1; i >= 0 && err == nil; i-- {
		err = os.Rename(groups[i]+unfinished, groups[i])
	}
	return h.TakenAt, err
}

func install(st *store.Store, states io.Reader, how store.Installation, keys *secrets.Keyring) error {
	seed, err := st.Receive(states)
	if err != nil {
		return fmt.Errorf("read the backup: %w", err)
	}
	defer seed.Discard()
	if err := st.Install(seed, how); err != nil || keys == nil {
		return err
	}
	if err := st.Read(func(snap *store.Snapshot) error { return secrets.Opens(keys, snap) }); err != nil {
		return fmt.Errorf("the tier key file does not go with this backup: %w", err)
	}
	return nil
}

// Recover makes a stopped voter the start of a new history, with all that it has.
func Recover(dir datadir.Dir, log *slog.Logger) error {
	if _, err := os.Stat(dir.Store()); err != nil {
		return fmt.Errorf("%s is not a voter's data folder", dir)
	}
	release, err := dir.Claim(datadir.Voter)
	if err != nil {
		return err
	}
	if err = withStore(dir.Secrets(), log, cluster.Salvage); err == nil {
		err = withStore(dir.Store(), log, cluster.Salvage)
	}
	return errors.Join(err, release())
}
