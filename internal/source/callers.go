package source

import (
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/svid"
)

// Caller is a caller record, ready for use.
type Caller struct {
	*iam.Caller
	Range iam.TargetSet
}

func newCaller(record *iam.Caller) *Caller { return &Caller{record, iam.NewTargetSet(record.Targets)} }

// operator stands for an operator's SVID that has no record of its own.
var operator = newCaller(&iam.Caller{Class: iam.ClassCore, Targets: []iam.Target{iam.System}, MayInspect: true})

// Callers finds the record for an SVID.
type Callers struct {
	exact, prefixes map[string]*Caller
}

func newCallers(records []*iam.Caller) Callers {
	c := Callers{make(map[string]*Caller), make(map[string]*Caller)}
	for _, record := range records {
		if prefix, ok := strings.CutSuffix(record.SpiffeID, "/*"); ok {
			c.prefixes[prefix] = newCaller(record)
		} else {
			c.exact[record.SpiffeID] = newCaller(record)
		}
	}
	return c
}

// With returns the sorted spiffe_id of each enabled record that matches.
func (c Callers) With(match func(*iam.Caller) bool) (ids []string) {
	for _, records := range [...]map[string]*Caller{c.exact, c.prefixes} {
		for _, caller := range records {
			if !bool(caller.Disabled) && match(caller.Caller) {
				ids = append(ids, caller.SpiffeID)
			}
		}
	}
	slices.Sort(ids)
	return ids
}

// Match returns the longest record that matches peer, or a caller_unknown
// problem if there is none or it is disabled.
//
// Operators match as if there were a record for all of them, so a broad record
// neither demotes nor shuts them out, while one that names them can. Nothing
// shuts a node out of its own admin socket.
func (c Callers) Match(peer svid.Peer) (*Caller, *problem.Problem) {
	if peer.Self {
		return operator, nil
	}
	id := peer.ID.String()
	caller := c.exact[id]
	for prefix := id; caller == nil && strings.Contains(prefix, "/"); {
		prefix = prefix[:strings.LastIndexByte(prefix, '/')]
		caller = c.prefixes[prefix]
		if caller == nil && peer.Role == svid.Operator && prefix+"/" == peer.ID.TrustDomain().IDString()+svid.Operator.Path() {
			caller = operator
		}
	}
	if caller == nil || caller.Disabled {
		return nil, problem.Newf(problem.CallerUnknown, "%s matches no enabled caller record", id)
	}
	return caller, nil
}
