package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/api/tenantapi"
	"github.com/corbel-iam/corbel/internal/eval"
	"github.com/corbel-iam/corbel/internal/eval/spec"
)

// SharedFile is one file of a folder, as it was registered.
type SharedFile struct {
	Path string `json:"path"`
	eval.Registered
}

// share registers one spec that has been read.
type share func(context.Context, *Client) (eval.Registered, error)

// LoadShared registers the specs in a folder's harnesses/, datasets/, judges/ and
// runtimes/ for every workspace. It reads and checks them all before it registers any.
func (c *Client) LoadShared(ctx context.Context, folder fs.FS) (loaded []SharedFile, _ error) {
	shares := make(map[string]share)
	err := errors.Join(
		readShared(folder, tenantapi.Harnesses, shares), readShared(folder, tenantapi.Datasets, shares),
		readShared(folder, tenantapi.Judges, shares), readShared(folder, tenantapi.Runtimes, shares),
	)
	if err != nil || len(shares) == 0 {
		return nil, cmp.Or(err, errors.New("the folder has no files in harnesses/, datasets/, judges/ or runtimes/"))
	}
	for _, name := range slices.Sorted(maps.Keys(shares)) {
		registered, err := shares[name](ctx, c)
		if err != nil {
			return loaded, fmt.Errorf("%s: %w", name, err)
		}
		loaded = append(loaded, SharedFile{name, registered})
	}
	return loaded, nil
}

func readShared[S spec.Spec](folder fs.FS, r tenantapi.Registry[S], shares map[string]share) error {
	entries, err := fs.ReadDir(folder, r.Plural)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		name := path.Join(r.Plural, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") || path.Ext(name) == ".md" {
			continue
		}
		if value, fault := readSpec[S](folder, name); fault != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, fault))
		} else {
			shares[name] = func(ctx context.Context, c *Client) (eval.Registered, error) { return c.Perform(ctx, r.Share, value) }
		}
	}
	return err
}

func readSpec[S spec.Spec](folder fs.FS, name string) (value S, _ error) {
	data, err := fs.ReadFile(folder, name)
	if err != nil {
		return value, err
	}
	dataset, isDataset := any(&value).(*spec.Dataset)
	switch ext := strings.ToLower(path.Ext(name)); {
	case ext == ".json" || ext == ".yaml" || ext == ".yml":
		if err = spec.Decode(data, &value); err == nil {
			err = value.Check()
		}
	case isDataset && (ext == ".csv" || ext == ".tsv" || ext == ".jsonl"):
		*dataset, _, err = eval.Upload{Head: spec.HeadOfFile(name), Data: data}.Dataset()
	default:
		err = errors.New("a spec is a .json or .yaml file, and a dataset may also be .csv or .jsonl")
	}
	return value, err
}
