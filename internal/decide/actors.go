package decide

import "slices"

const filterBits = 4096

// Actors is a user and the groups that the user is in now.
type Actors struct {
	User Actor
	// Groups is in ascending order.
	Groups []Actor
	// filter has a bit for each group, so that most other groups are ruled
	// out without a search.
	filter [filterBits / 64]uint64
}

// Reset makes a a user in no group.
func (a *Actors) Reset(user Actor) {
	for _, group := range a.Groups {
		a.filter[group%filterBits/64] = 0
	}
	a.User, a.Groups = user, a.Groups[:0]
}

// Add adds a group. Groups must come in ascending order.
func (a *Actors) Add(group Actor) {
	a.Groups = append(a.Groups, group)
	a.filter[group%filterBits/64] |= 1 << (group % 64)
}

// Has reports whether actor is the user or one of the groups.
func (a *Actors) Has(actor Actor) bool {
	return actor == a.User || a.filter[actor%filterBits/64]&(1<<(actor%64)) != 0 && a.inGroups(actor)
}

func (a *Actors) inGroups(actor Actor) bool {
	_, found := slices.BinarySearch(a.Groups, actor)
	return found
}
