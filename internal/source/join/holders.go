package join

import (
	"slices"

	"github.com/corbel-iam/corbel/internal/decide"
)

// holders is the subject's actors by one layer's handles, and the way back to their places in Graph.actors.
type holders struct {
	decide.Actors
	user   decide.Actor
	pairs  []uint64 // a group's handle, and below it its place
	groups []decide.Actor
}

func (h *holders) reset(user decide.Actor) {
	h.user, h.pairs, h.groups = user, h.pairs[:0], h.groups[:0]
}

func (h *holders) add(group decide.Actor, place int) {
	if group != decide.Nobody {
		h.pairs, h.groups = append(h.pairs, uint64(group)<<32|uint64(place)), append(h.groups, group)
	}
}

// seal ends the adding.
func (h *holders) seal() {
	slices.Sort(h.pairs)
	h.Set(h.user, h.groups)
}

// empty reports that the layer has heard of none of the actors.
func (h *holders) empty() bool { return h.user == decide.Nobody && len(h.pairs) == 0 }

// holder returns the place of one of the handles.
func (h *holders) holder(handle decide.Actor) decide.Actor {
	if handle == h.user {
		return 0
	}
	i, _ := slices.BinarySearch(h.pairs, uint64(handle)<<32)
	return decide.Actor(h.pairs[i])
}
