package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"
)

// A state travels, to another node or into a backup, as a stream of frames,
// each a 32-bit length and that many bytes: the format; the replicated keys, as
// runs of Ops; an empty frame; and the SHA-256 of all before it.

const (
	frameBytes    = 4 << 20
	maxFrameBytes = 4 * frameBytes
)

// Digest identifies a state. Every node has the same one at the same index.
type Digest [sha256.Size]byte

// Send streams the state, and returns its digest.
func (s *Snapshot) Send(w io.Writer) (Digest, error) {
	sum := sha256.New()
	frame := func(data []byte) error {
		out := io.MultiWriter(sum, w)
		if err := binary.Write(out, binary.BigEndian, uint32(len(data))); err != nil || len(data) == 0 {
			return err
		}
		_, err := out.Write(data)
		return err
	}
	it, err := s.source.NewIter(&pebble.IterOptions{LowerBound: []byte(firstReplicatedKey)})
	if err != nil {
		return Digest{}, err
	}
	var ops Ops
	err = frame(numbers(format))
	for more := it.First(); more && err == nil; {
		var value []byte
		value, err = it.ValueAndErr()
		ops.add(it.Key(), value, false)
		if more = it.Next(); err == nil && (!more || ops.Size() >= frameBytes) {
			err = frame(ops.data)
			ops.Continue()
		}
	}
	// The end is marked only if all went well, so that no part can pass for the whole.
	if err := cmp.Or(err, it.Close()); err != nil {
		return Digest{}, err
	}
	err = frame(nil)
	digest := Digest(sum.Sum(nil))
	return digest, cmp.Or(err, frame(digest[:]))
}

// Seed is a state that has been received, and lies ready to be installed.
type Seed struct {
	Applied EntryID
	History History
	dir     string
	paths   []string
}

var errDamaged = errors.New("the state is damaged")

// Receive reads what Send wrote, and no further. The caller must Discard the seed.
func (s *Store) Receive(r io.Reader) (_ *Seed, err error) {
	seed := new(Seed)
	if err := os.MkdirAll(s.seeding, 0o700); err != nil {
		return nil, err
	}
	if seed.dir, err = os.MkdirTemp(s.seeding, ""); err != nil {
		return nil, err
	}
	// Frames are written to tables while the next ones arrive.
	frames := make(chan []byte, 2)
	group, failed := errgroup.WithContext(context.Background())
	group.Go(func() error { return s.writeSeed(seed, frames) })
	group.Go(func() error {
		defer close(frames)
		return readFrames(failed, r, frames)
	})
	if err = group.Wait(); err == nil && (seed.Applied.Index == 0 || seed.History.ID == "") {
		err = errDamaged
	}
	if err != nil {
		seed.Discard()
		return nil, err
	}
	return seed, nil
}

func readFrames(ctx context.Context, r io.Reader, frames chan<- []byte) error {
	sum := sha256.New()
	r = io.TeeReader(r, sum)
	stamp, err := readFrame(r)
	if err == nil {
		err = checkFormat("the state", number(string(stamp), 0))
	}
	for err == nil {
		var frame []byte
		if frame, err = readFrame(r); err == nil && len(frame) == 0 {
			want := sum.Sum(nil)
			if frame, err = readFrame(r); err == nil && !bytes.Equal(frame, want) {
				err = errDamaged
			}
			return err
		} else if err == nil {
			select {
			case frames <- frame:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	return err
}

func readFrame(r io.Reader) (frame []byte, err error) {
	var length uint32
	if err = binary.Read(r, binary.BigEndian, &length); err == nil && length > maxFrameBytes {
		return nil, errDamaged
	} else if err == nil {
		frame = make([]byte, length)
		_, err = io.ReadFull(r, frame)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the state is cut short")
	}
	return frame, err
}

// writeSeed makes a table of each frame. Together they also delete every
// replicated key that the store had, each from where the one before ends.
func (s *Store) writeSeed(seed *Seed, frames <-chan []byte) error {
	start := []byte(firstReplicatedKey)
	for frame := range frames {
		err := seed.add(s, func(t *table) error {
			var last []byte
			err := (&Ops{data: frame}).eachFrom(string(start), func(key, value []byte, _ bool) (err error) {
				switch last = key; string(key) {
				case keyApplied:
					seed.Applied = EntryID{number(string(value), 0), number(string(value), 1)}
				case keyHistory:
					err = json.Unmarshal(value, &seed.History)
				}
				return cmp.Or(err, s.unknown.check(key), t.Set(key, value))
			})
			if errors.Is(err, ErrNewer) {
				return err
			} else if err != nil || string(last) >= endOfKeys {
				return errors.Join(errDamaged, err)
			}
			from := start
			start = append(bytes.Clone(last), 0)
			return t.DeleteRange(from, start)
		})
		if err != nil {
			return err
		}
	}
	return seed.add(s, func(t *table) error { return t.DeleteRange(start, []byte(endOfKeys)) })
}

func (seed *Seed) add(s *Store, fill func(*table) error) error {
	path := filepath.Join(seed.dir, fmt.Sprintf("%d.sst", len(seed.paths)))
	seed.paths = append(seed.paths, path)
	return s.writeTable(path, fill)
}

// Discard removes what is left of the seed. Whatever it cannot, the next Open does.
func (seed *Seed) Discard() { _ = os.RemoveAll(seed.dir) }

// Installation says what becomes of the node when a seed replaces its state.
type Installation struct {
	// MemberID is the node's from now on; zero makes it no member. If it stays the
	// same, so do the node's term and vote.
	MemberID uint64
	// KeepTail keeps the entries that follow the seed, where the log agrees with it.
	KeepTail bool
	Standing Standing
}

// Install replaces the state with seed, atomically. Nothing else may be saving
// or applying; snapshots that are open stay as they were.
func (s *Store) Install(seed *Seed, how Installation) error {
	standing, err := json.Marshal(how.Standing)
	var memberID string
	if err := cmp.Or(err, s.Read(func(snap *Snapshot) error { memberID, _ = snap.Get(keyMemberID); return nil })); err != nil {
		return err
	}
	err = seed.add(s, func(t *table) error {
		err := cmp.Or(t.Set([]byte(keyLogStart), seed.Applied.encode()), t.Set([]byte(keyMemberID), numbers(how.MemberID)))
		if number(memberID, 0) != how.MemberID {
			err = cmp.Or(err, t.Delete([]byte(keyHardState)))
		}
		end := []byte(firstReplicatedKey)
		if how.KeepTail {
			end = logKey(seed.Applied.Index + 1)
		}
		return cmp.Or(err, t.Set([]byte(keyStanding), standing), t.DeleteRange([]byte(prefixLog), end))
	})
	if err != nil {
		return err
	}
	s.recent = recentKeys{}
	return s.suspect(s.db.Ingest(context.Background(), seed.paths))
}
