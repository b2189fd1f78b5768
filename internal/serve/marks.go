package serve

import (
	"context"
	"encoding/json/v2"
	"net/http"
	"slices"

	"github.com/corbel-iam/corbel/internal/source/keystone"
)

const marksPath = "keystone-marks"

// marks asks the primary, if this node is a voter that reaches it. Otherwise it
// asks the voters and the peers that the operator named, until one has recent word.
func (s *Server) marks(ctx context.Context, probe keystone.Probe) (marks []keystone.Mark) {
	ctx, cancel := context.WithTimeout(ctx, 4*keystone.ProbeTimeout)
	defer cancel()
	if s.Primary != nil {
		if probe.WantsSlot {
			s.SlotWanted(ctx)
		}
		if at, err := s.Primary(ctx); err == nil {
			return []keystone.Mark{{Position: at}}
		}
	}
	addresses := s.Mesh.Addresses()
	body, _ := json.Marshal(probe) // a Probe always encodes
	for range addresses {
		theirs := s.marksOf(ctx, addresses[s.markSource%len(addresses)], body)
		if marks = append(marks, theirs...); slices.ContainsFunc(theirs, func(m keystone.Mark) bool { return m.AgeMS < recentMS }) {
			break
		}
		s.markSource++
	}
	return marks
}

// recentMS is the age of a mark that is about as young as any can be.
const recentMS = 300

func (s *Server) marksOf(ctx context.Context, address string, probe []byte) (marks []keystone.Mark) {
	ctx, cancel := context.WithTimeout(ctx, keystone.ProbeTimeout)
	defer cancel()
	reply, err := s.Client.Do(ctx, http.MethodPost, address, s.Mesh.Path(marksPath), nil, probe, !slices.Contains(s.Join, address))
	if err == nil {
		marks, err = reply.Decode[[]keystone.Mark]()
	}
	if err != nil || !reply.Peer.Role.IsNode() {
		return nil // the lag shows it
	}
	return marks
}
