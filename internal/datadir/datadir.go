// Package datadir is a node's data folder: its layout, its lock and its format.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// format is the version of the folder's layout, and of the kinds of key in its
// stores. Each has only added to the one before, so an older folder opens as it
// is, and is stamped anew to keep out a release that would miss the additions.
const format = 2

// Dir is the path of a data folder.
type Dir string

// Store is the folder of the authorization group's log and state.
func (d Dir) Store() string { return d.join("authz") }

// Logs is the folder of the decision and audit logs.
func (d Dir) Logs() string { return d.join("logs") }

// SVID is the folder of the node's own SVID.
func (d Dir) SVID() string { return d.join("svid") }

// Secrets is the folder of the secrets group's log and state.
func (d Dir) Secrets() string { return d.join("secrets") }

// Content is the SQLite database of tenants' content.
func (d Dir) Content() string { return d.join("content.db") }

// TierKey is the file of the keys that seal secrets.
func (d Dir) TierKey() string { return d.join("tier.key") }

// Clock is the file of the latest time that has surely passed.
func (d Dir) Clock() string { return d.join("clock") }

// Kind is the kind of node that a folder belongs to.
type Kind string

// The kinds of node.
const (
	Voter   Kind = "voter"
	Replica Kind = "replica"
)

func (d Dir) join(name string) string { return filepath.Join(string(d), name) }

// Claim creates the folder if need be, closes it to other users, and locks it
// against other servers until release is called or the process ends.
func (d Dir) Claim(kind Kind) (release func() error, err error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	if info, err := os.Stat(string(d)); err == nil && info.Mode()&fs.ModeSticky != 0 {
		return nil, fmt.Errorf("%s is a shared folder: give Corbel a folder of its own", d)
	}
	if _, err := d.isStamped(kind); err != nil {
		return nil, err // before anything is touched
	}
	if err := os.Chmod(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("close the data folder to other users: %w", err)
	}
	lock := flock.New(d.join("LOCK"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the data folder: %w", err)
	case !locked:
		return nil, fmt.Errorf("the data folder %s is in use by another server: stop that one, or choose another folder", d)
	}
	if err := d.stamp(kind); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock.Unlock, nil
}

// isStamped reads the stamp, which is the format and the kind of node. It
// reports whether that is as this release writes it.
func (d Dir) isStamped(kind Kind) (bool, error) {
	stamp, err := os.ReadFile(d.join("FORMAT"))
	found, owner, _ := strings.Cut(strings.TrimSpace(string(stamp)), " ")
	switch version, _ := strconv.Atoi(found); {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case version > format:
		return false, fmt.Errorf("the data folder %s has format %d, and this release reads formats up to %d: run a newer release", d, version, format)
	case version < 1 || Kind(owner) != Voter && Kind(owner) != Replica:
		// Each store has a stamp of its own, and only a voter has a second.
		if _, err := os.Stat(d.Secrets()); kind == Replica && errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return false, fmt.Errorf("%s is damaged: delete it, and start the voter with the release that last ran here", d.join("FORMAT"))
	case Kind(owner) != kind:
		return false, fmt.Errorf("the data folder %s is a %s's, not a %s's", d, owner, kind)
	default:
		return version == format, nil
	}
}

func (d Dir) stamp(kind Kind) error {
	if stamped, err := d.isStamped(kind); stamped || err != nil {
		return err
	}
	return renameio.WriteFile(d.join("FORMAT"), fmt.Appendf(nil, "%d %s\n", format, kind), 0o600)
}

// DropReplicaState removes the store of a replica that is not running.
func (d Dir) DropReplicaState() error {
	release, err := d.Claim(Replica)
	if err != nil {
		return err
	}
	// It goes in one step, so that a crash leaves no part that could pass for the whole.
	dropped := d.Store() + ".dropped"
	return cmp.Or(os.RemoveAll(dropped), os.Rename(d.Store(), dropped), os.RemoveAll(dropped), release())
}
