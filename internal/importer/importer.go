// Package importer copies Keystone's database into the state, through a running server, and can keep the copy current.
package importer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/corbel-iam/corbel/internal/admin"
	"github.com/corbel-iam/corbel/internal/api"
	"github.com/corbel-iam/corbel/internal/control/operator"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// Options says what to import.
type Options struct {
	From           string        `help:"Keystone's database: postgres://... or mysql://..." required:"" placeholder:"URL"`
	Domain         []string      `help:"Import only these domains." placeholder:"ID"`
	IdentitiesOnly bool          `help:"Copy users, groups, memberships and projects, and leave roles and grants to Corbel."`
	Follow         bool          `help:"Keep the copy current until stopped. Its age then counts as lag." xor:"follow"`
	Interval       time.Duration `help:"With --follow, the pause between readings." default:"2s"`
	DryRun         bool          `help:"Show what would change, and change nothing." xor:"follow"`
}

const (
	// reconcileEvery is how often a follower compares the state with rows that have not changed.
	reconcileEvery = time.Minute
	readTimeout    = 10 * time.Minute
)

// Importer is one run of an import.
type Importer struct {
	Options
	Server *admin.Client
	// Say is given what the operator should know, and Written each write that changed a record.
	Say     func(string)
	Written func(operator.Result) error

	db         database
	store      iam.Store
	digest     uint64
	reconciled time.Time
	said       []string
}

// Run imports once or, with Follow, until ctx ends. Only the first round's failure ends it.
func (im *Importer) Run(ctx context.Context) (err error) {
	if im.Interval < 10*time.Millisecond {
		return errors.New("--interval must be at least 10ms")
	}
	if im.db, err = open(im.From); err != nil {
		return err
	}
	defer im.db.Close()
	p, result, err := im.reconcile(ctx)
	if err == nil {
		err = im.Written(result)
	}
	if err != nil || im.DryRun {
		return err
	}
	if !im.IdentitiesOnly {
		// A mirror that is as old as its verification is long may be refused meanwhile, which must not end the follower.
		if err := im.verify(ctx, p.verifier(), result.Version); err != nil && im.Follow {
			im.Say(err.Error())
		} else if err != nil {
			return err
		}
	}
	for failure := ""; im.Follow; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(im.Interval):
		}
		switch err := im.round(ctx); {
		case err == nil && failure != "":
			failure = ""
			im.Say("the mirror is current again")
		case err != nil && err.Error() != failure && ctx.Err() == nil:
			failure = err.Error()
			im.Say("the mirror is ageing, and this will try again: " + failure)
		}
	}
	return nil
}

func (im *Importer) verify(ctx context.Context, v *verifier, version iam.Version) error {
	compared, err := v.verify(ctx, im.Server, version)
	if err == nil {
		im.Say(fmt.Sprintf("%d answers agree with Keystone's tables", compared))
	}
	return err
}

func (im *Importer) read(ctx context.Context) (*reading, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	r, err := read(ctx, im.db, im.store, im.Follow)
	if err != nil {
		return nil, fmt.Errorf("read Keystone's database: %w", err)
	}
	return r, nil
}

// round records that the copy is still current, or else makes it so.
func (im *Importer) round(ctx context.Context) error {
	if time.Since(im.reconciled) < reconcileEvery {
		r, err := im.read(ctx)
		if err != nil {
			return err
		}
		if r.digest == im.digest {
			_, err = im.write(ctx, []iam.Change{{Record: &r.mirror}})
			return err
		}
	}
	_, result, err := im.reconcile(ctx)
	if err == nil && result.Changed() > 1 { // the mirror's own record always changes
		err = im.Written(result)
	}
	return err
}

// reconcile makes the copy equal to Keystone's rows, in one write.
func (im *Importer) reconcile(ctx context.Context) (p *planner, result operator.Result, err error) {
	im.reconciled = time.Time{} // a write whose outcome is unknown must not be vouched for
	p = &planner{Options: im.Options, store: iam.Store{ID: iam.InKeystone}}
	if p.state, err = im.export(ctx); err != nil {
		return nil, result, err
	}
	if store, ok := p.state[schema.Key(&p.store)].(*iam.Store); ok {
		p.store = *store
	}
	im.store = p.store
	if p.reading, err = im.read(ctx); err != nil {
		return nil, result, err
	}
	changes, err := p.plan()
	if err != nil {
		return nil, result, err
	}
	for _, note := range p.notes {
		if _, said := slices.BinarySearch(im.said, note); !said {
			im.Say(note)
		}
	}
	im.said = slices.Sorted(slices.Values(p.notes))
	if result, err = im.write(ctx, changes); err == nil {
		im.digest, im.reconciled = p.digest, time.Now()
	}
	return p, result, err
}

func (im *Importer) export(ctx context.Context) (map[string]iam.Record, error) {
	body, err := im.Server.Do(ctx, http.MethodGet, api.ExportPath, "", nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	state := make(map[string]iam.Record)
	for decoder := jsontext.NewDecoder(bufio.NewReader(body)); ; {
		var c iam.Change
		if err := json.UnmarshalDecode(decoder, &c); errors.Is(err, io.EOF) {
			return state, nil
		} else if err != nil {
			return nil, fmt.Errorf("read the state: %w", err)
		}
		state[schema.Key(c.Record)] = c.Record
	}
}

func (im *Importer) write(ctx context.Context, changes []iam.Change) (operator.Result, error) {
	var text bytes.Buffer
	encoder := jsontext.NewEncoder(&text)
	for _, c := range changes {
		if err := json.MarshalEncode(encoder, c); err != nil {
			return operator.Result{}, fmt.Errorf("%s: %w", schema.Describe(schema.Key(c.Record)), err)
		}
	}
	return im.Server.Apply(ctx, im.DryRun, admin.File{Name: "the import.jsonl", Text: &text})
}
