package join

import (
	"slices"

	"github.com/corbel-iam/corbel/internal/decide"
)

// holders is the subject's actors by one layer's handles, and the way back to their places in Graph.actors.
type holders struct {
	decide.Actors
	pairs []uint64 // a group's handle, and below it its place
}

func (h *holders) reset(user decide.Actor) {
	h.Reset(user)
	h.pairs = h.pairs[:0]
}

func (h *holders) add(group decide.Actor, place int) {
	if group != decide.Nobody {
		h.pairs = append(h.pairs, uint64(group)<<32|uint64(place))
	}
}

// seal ends the adding.
func (h *holders) seal() {
	slices.Sort(h.pairs)
	for _, pair := range h.pairs {
		h.Add(decide.Actor(pair >> 32))
	}
}

// empty reports that the layer has heard of none of the actors.
func (h *holders) empty() bool { return h.User == decide.Nobody && len(h.pairs) == 0 }

// holder returns the place of one of the handles.
func (h *holders) holder(handle decide.Actor) decide.Actor {
	if handle == h.User {
		return 0
	}
	i, _ := slices.BinarySearch(h.pairs, uint64(handle)<<32)
	return decide.Actor(h.pairs[i])
}
