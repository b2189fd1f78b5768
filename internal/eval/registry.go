package eval

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"slices"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/eval/spec"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/tenant"
)

// Shared owns the specs that every workspace can use. No workspace can have its name.
const Shared = "_shared"

// Limits on what one workspace registers.
const (
	maxVersions  = 10_000
	maxSpecBytes = 1 << 30
)

// Registry is the specs of one kind.
type Registry[S spec.Spec] struct {
	// Kind is what one is called, and Plural what many are.
	Kind, Plural string
}

// The registries.
var (
	Harnesses = Registry[spec.Harness]{"harness", "harnesses"}
	Datasets  = Registry[spec.Dataset]{"dataset", "datasets"}
	Judges    = Registry[spec.Judge]{"judge", "judges"}
	Runtimes  = Registry[spec.Runtime]{"runtime", "runtimes"}
)

// owner is whose specs: a workspace's, or the shared ones.
type owner struct {
	name string
	content.Tenant
}

// ownerOf returns the active workspace or, for the operator, the shared owner.
func (s *Service) ownerOf(by *tenant.Principal) owner {
	if by.Via == tenant.ViaOperator {
		return owner{Shared, s.content.Tenant(Shared)}
	}
	return owner{by.Workspace.ID, s.tenants.ContentOf(by)}
}

// inOrder returns where a workspace's references are looked up.
func (o owner) inOrder() []owner { return []owner{o, {Shared, o.Beside(Shared)}} }

// Registered is the outcome of a registration.
type Registered struct {
	spec.Pin
	Created bool `json:"created" doc:"False if this very content was there already."`
}

// Repeated reports that nothing was made.
func (r Registered) Repeated() bool { return !r.Created }

// prepared is a spec as it is stored. Only a dataset has cases, which are kept apart from the rest.
type prepared struct {
	spec.Head
	body, digest string
	cases        []chunk
	count, size  int
}

func prepare[S spec.Spec](value S) (prepared, error) {
	if err := value.Check(); err != nil {
		return prepared{}, invalid(err)
	}
	p := prepared{Head: value.Name()}
	if d, ok := spec.Spec(value).(spec.Dataset); ok {
		p.cases, p.count, d.Cases = chunksOf(d.Cases), len(d.Cases), nil
		p.body = encode(d)
	} else {
		p.body = encode(value)
	}
	// The digest is of each case in turn, so it does not depend on where chunks end.
	sum := sha256.New()
	p.size, _ = io.WriteString(sum, p.body)
	for _, c := range p.cases {
		n, _ := io.WriteString(sum, c.body[1:len(c.body)-1]+",") // a hash takes all
		p.size += n
	}
	p.digest = "sha256:" + hex.EncodeToString(sum.Sum(nil))
	return p, nil
}

var (
	insertSpec = content.Scoped(`INSERT INTO corbel_specs (tenant, kind, id, version, digest, case_count, created_at, body) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT DO NOTHING`)
	digestsOf = content.Scoped(`SELECT version, digest FROM corbel_specs WHERE tenant = $1 AND kind = $2 AND id = $3`)
)

// Register adds a version. One that exists must have the same content.
func (r Registry[S]) Register(ctx context.Context, s *Service, by *tenant.Principal, value S) (Registered, error) {
	p, err := prepare(value)
	if err != nil {
		return Registered{}, err
	}
	o := s.ownerOf(by)
	done := Registered{ID: p.ID, Version: p.Version, Owner: o.name, Digest: p.digest}
	err = o.Atomically(ctx, func(t content.Tenant) error {
		added, err := t.Exec(ctx, insertSpec, r.Kind, p.ID, p.Version, p.digest, p.count, content.Time(iam.Now()), p.body)
		if done.Created = added > 0; err != nil {
			return err
		}
		if !done.Created {
			digests, err := t.Pairs[string](ctx, digestsOf, r.Kind, p.ID)
			if err == nil && digests[p.Version] != p.digest {
				err = r.errImmutable(p.Head)
			}
			return err
		}
		if err := saveCases(ctx, t, p.digest, p.cases); err != nil || o.name == Shared {
			return err
		}
		if err := takeRoom(ctx, t, p.size); err != nil {
			return err
		}
		return t.Append(ctx, by.Event(r.Kind+".registered", p.ID, map[string]string{"version": p.Version, "digest": p.digest}))
	})
	return done, err
}

func (r Registry[S]) errImmutable(h spec.Head) error {
	return problem.Newf(problem.Conflict, "the %s %s@%s exists with other content, and a version never changes: register a new one", r.Kind, h.ID, h.Version)
}

func takeRoom(ctx context.Context, t content.Tenant, size int) error {
	versions, err := t.Add(ctx, "spec-versions", 1)
	if err != nil {
		return err
	}
	total, err := t.Add(ctx, "spec-bytes", int64(size))
	if versions > maxVersions || total > maxSpecBytes {
		return problem.Newf(problem.LimitReached, "a workspace can register %d versions, of %d MiB in all", maxVersions, maxSpecBytes>>20)
	}
	return err
}

// Validation is the outcome of a dry run of a spec that is well formed.
type Validation struct {
	OK               bool     `json:"ok" doc:"Registering it would succeed."`
	ID               string   `json:"id"`
	Version          string   `json:"version"`
	Digest           string   `json:"digest"`
	ExistingVersions []string `json:"existingVersions" doc:"The workspace's own."`
	VersionExists    bool     `json:"versionExists"`
}

// Validate says what Register would do.
func (r Registry[S]) Validate(ctx context.Context, s *Service, by *tenant.Principal, value S) (Validation, error) {
	p, err := prepare(value)
	if err != nil {
		return Validation{}, err
	}
	digests, err := s.ownerOf(by).Pairs[string](ctx, digestsOf, r.Kind, p.ID)
	stored, exists := digests[p.Version]
	versions := slices.Collect(maps.Keys(digests))
	spec.SortVersions(versions)
	return Validation{!exists || stored == p.digest, p.ID, p.Version, p.digest, versions, exists}, err
}
