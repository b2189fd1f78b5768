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
	// sieve has the groups alone.
	sieve Sieve
}

// Sieve sums up a few actors, so that a list of them can mostly be ruled out unread.
type Sieve [4]uint64

// AddUser notes a user.
func (s *Sieve) AddUser(user Actor) { s[0] |= 1 << (user % 64) }

// AddGroup notes a group. Groups have more room, since a subject has many.
func (s *Sieve) AddGroup(group Actor) { s[1+group/64%3] |= 1 << (group % 64) }

// MayBeIn reports false only if none of the actors was added to s.
func (a *Actors) MayBeIn(s *Sieve) bool {
	return s[0]>>(a.User%64)&1|a.sieve[1]&s[1]|a.sieve[2]&s[2]|a.sieve[3]&s[3] != 0
}

// Reset makes a a user in no group.
func (a *Actors) Reset(user Actor) {
	for _, group := range a.Groups {
		a.filter[group%filterBits/64] = 0
	}
	a.User, a.Groups, a.sieve = user, a.Groups[:0], Sieve{}
}

// Add adds a group. Groups must come in ascending order.
func (a *Actors) Add(group Actor) {
	a.Groups = append(a.Groups, group)
	a.sieve.AddGroup(group)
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
