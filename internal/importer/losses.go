package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/source/schema"
)

// checkLosses refuses a write that would delete what no later import could bring back.
func (p *planner) checkLosses(changes []iam.Change) error {
	rows := make(map[iam.Kind]bool)
	for _, record := range p.records {
		rows[record.Kind()] = true
	}
	// Whatever refers to a deleted copy goes with it, Corbel's own grants included.
	const restoring = "the database has no %s at all, as while it is being restored, so nothing is changed"
	if !rows[iam.KindDomain] {
		return fmt.Errorf(restoring, iam.KindDomain)
	}
	unfilled := map[iam.Kind]bool{iam.KindUser: !rows[iam.KindUser], iam.KindGroup: !rows[iam.KindGroup] && rows[iam.KindMembership]}
	var originals []string
	for _, c := range changes {
		switch kind := c.Record.Kind(); {
		case !c.Delete:
		case unfilled[kind]:
			return fmt.Errorf(restoring, kind)
		case p.original(c.Record):
			originals = append(originals, schema.Describe(schema.Key(c.Record)))
		}
	}
	if slices.Sort(originals); originals != nil {
		return errors.New("nothing is imported, since that would delete records that were made in Corbel, and that Keystone lacks. " +
			"Make them in Keystone, or delete them; or keep the grants with --identities-only:\n" + strings.Join(originals[:min(len(originals), maxListed)], "\n"))
	}
	return nil
}

// original reports whether a stored record cannot be a copy, since its domain is still served from another store.
func (p *planner) original(record iam.Record) bool {
	served := func(key string) *iam.Route {
		if route := p.route(domainIn(p.state, key)); route != nil && route.Remote() && p.records[schema.Key(&iam.Domain{ID: route.DomainID})] != nil {
			return route
		}
		return &iam.Route{}
	}
	switch r := record.(type) {
	case *iam.Project:
		return served(schema.Key(r)).Projects == iam.InRaft
	case *iam.User, *iam.Group:
		return served(schema.Key(r)).Identity == iam.InRaft
	case *iam.Membership:
		return served(schema.Key(&iam.User{ID: r.UserID})).Identity == iam.InRaft
	case *iam.Grant:
		actor, target := schema.ActorKey(r.Actor), schema.TargetKey(r.Target)
		if r.Target == iam.System {
			return p.records[actor] != nil && served(actor).DomainID != ""
		}
		return p.records[actor] != nil && p.records[target] != nil && served(target).Assignments == iam.InRaft
	}
	return false
}
