package admission

import (
	"cmp"
	"hash/maphash"
	"net/netip"

	"github.com/corbel-iam/corbel/internal/iam"
)

// publicPerCore is the default share of the public listener, in requests a second.
const publicPerCore = 1000

// Public is the clients that have no SVID. They yield to the classes that an integration
// does, and outrank none. Their requests wait on Raft and on SQL, so they take no seats.
type Public struct {
	seed maphash.Seed
	// Addresses share a fixed number of accounts, since anyone can bring more.
	accounts [256]*Caller
}

// NewPublic returns the public of a node with some classes and cores.
func NewPublic(o Options, classes Classes, cores int) *Public {
	class := &Class{higher: classes[iam.ClassIntegration].higher, share: RequestCost * cmp.Or(o.PublicShare, publicPerCore*cores)}
	p := &Public{seed: maphash.MakeSeed()}
	for i := range p.accounts {
		p.accounts[i] = class.NewCaller()
	}
	return p
}

// Of returns the account of a network.
func (p *Public) Of(network netip.Prefix) *Caller {
	return p.accounts[maphash.Comparable(p.seed, network)%uint64(len(p.accounts))]
}
