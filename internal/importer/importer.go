// Package importer copies Keystone's database into the state, through a running server, and can keep the copy current.
package importer

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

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
	// Connect is called again after a failure, since the server's SVID may have been replaced.
	Connect func() (*admin.Client, error)
	// Say is given what the operator should know, and Written each write that changed a record.
	Say     func(string)
	Written func(operator.Result) error

	server     *admin.Client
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
	if im.server, err = im.Connect(); err != nil {
		return err
	}
	p, result, err := im.reconcile(ctx)
	if err == nil {
		err = im.Written(result)
	}
	if err != nil || im.DryRun {
		return err
	}
	if !im.IdentitiesOnly {
		if err := im.verify(ctx, p); err != nil && im.Follow {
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
		switch _, err := im.round(ctx); {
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

// verify asks about each user. That can outlast --max-staleness, so a follower goes on with its rounds meanwhile.
func (im *Importer) verify(ctx context.Context, p *planner) error {
	var found tally
	v, paused := p.verifier(), time.Now()
	for n := 0; n < len(v.users); n++ {
		err := v.compare(ctx, im.server, n, &found)
		if err == nil && im.Follow && time.Since(paused) > im.Interval {
			if p, err = im.round(ctx); err == nil && p != nil {
				v = p.verifier()
			}
			paused = time.Now()
		}
		if err != nil {
			return fmt.Errorf("the import is written, but could not be verified: %w", err)
		}
	}
	if err := found.err(); err != nil {
		return err
	}
	im.Say(fmt.Sprintf("%d answers agree with Keystone's tables", found.compared))
	return nil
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

// round records that the copy is still current, or else makes it so and returns that plan.
func (im *Importer) round(ctx context.Context) (_ *planner, err error) {
	defer func() {
		if err != nil {
			im.startOver()
		}
	}()
	if time.Since(im.reconciled) < reconcileEvery {
		r, err := im.read(ctx)
		if err != nil {
			return nil, err
		}
		if r.digest == im.digest {
			_, err = im.write(ctx, []iam.Change{{Record: &r.mirror}})
			return nil, err
		}
	}
	p, result, err := im.reconcile(ctx)
	if err == nil && result.Changed() > 1 { // the mirror's own record always changes
		err = im.Written(result)
	}
	return p, err
}

// startOver vouches for nothing that was written: its outcome may be unknown, or the server restored from a backup.
func (im *Importer) startOver() {
	im.reconciled = time.Time{}
	if server, err := im.Connect(); err == nil { // otherwise the next round fails too
		im.server.Close()
		im.server = server
	}
}

// reconcile makes the copy equal to Keystone's rows, in one write.
func (im *Importer) reconcile(ctx context.Context) (p *planner, result operator.Result, err error) {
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
		im.digest, im.reconciled, p.version = p.digest, time.Now(), result.Version
	}
	return p, result, err
}

func (im *Importer) export(ctx context.Context) (map[string]iam.Record, error) {
	body, err := im.server.Do(ctx, http.MethodGet, api.ExportPath, "", nil)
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
	return im.server.Apply(ctx, im.DryRun, admin.File{Name: "the import.jsonl", Text: &text})
}
