package serve

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/keystone"
)

// DoctorPath is where a node examines its stores.
const DoctorPath = "/v4/node/doctor"

const doctorTimeout = 20 * time.Second

// doctor examines each store as this node reaches it.
func (s *Server) doctor(c *route.Call, _ route.None) (findings []keystone.Finding, _ error) {
	if err := s.Guard.Permit(c.By, iam.OpNodeRead); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.R.Context(), doctorTimeout)
	defer cancel()
	routing, stores := s.routing(), s.Guard.Stores
	_, err := source.Fresh(s.Guard.Source, time.Now(), s.MaxStaleness)
	findings = append(findings, keystone.Judge("the Raft log is fresh", err, "see corbel cluster status"))
	if routing != nil && routing.Mirrored {
		_, err := stores.MirrorAge(routing, time.Now())
		findings = append(findings, keystone.Judge("the mirror is fresh", err, "run corbel import keystone --follow, and keep the nodes' clocks in step"))
	}
	if routing != nil {
		for _, id := range slices.Sorted(maps.Keys(routing.Others)) {
			findings = append(findings, keystone.Judge("the store "+string(id)+" answers", stores.Examine(ctx, routing.Others[id]), "check its --store-url, and its store record"))
		}
	}
	switch db := stores.Keystone; {
	case db == nil && routing.Live():
		findings = append(findings, keystone.Finding{Level: keystone.Failed, Check: "this node has Keystone's database", Remedy: "start it with --keystone-database"})
	case db != nil:
		if !routing.Live() {
			findings = append(findings, keystone.Finding{Level: keystone.Warning, Check: "a domain is routed to Keystone", Remedy: `apply {"kind":"store","id":"keystone","all_domains":true}; or, after an import, leave --keystone-database out`})
		}
		findings = append(findings, db.Examine(ctx, s.KeystoneStream)...)
		_, err := stores.Age(db.Reached(), time.Now())
		findings = append(findings, keystone.Judge("the database's lag is within --max-staleness", err,
			"give a voter --keystone-primary, and see that this standby replays that very primary; after a promotion, run CHECKPOINT on both"))
	}
	if s.Examine != nil {
		findings = append(findings, s.Examine(ctx)...)
	}
	return findings, nil
}
