// Package egress guards connections to addresses that tenants supply, so that a
// tenant cannot use the server to reach the network that the server stands in.
package egress

import (
	"errors"
	"net/netip"
	"slices"
)

// ErrForbidden is in the error of every request that the policy stopped.
var ErrForbidden = errors.New("forbidden destination")

// Policy says which addresses may be dialled: public ones, and those that the operator allows.
type Policy struct {
	// Allowed is the ranges that may be reached although they are not public.
	Allowed []netip.Prefix
}

var (
	// special is IANA's special-purpose ranges, in IPv4 and within globalUnicast.
	special = prefixes(
		"0.0.0.0/8",        // this network
		"10.0.0.0/8",       // private
		"100.64.0.0/10",    // carrier-grade NAT
		"127.0.0.0/8",      // loopback
		"168.63.129.16/32", // not IANA's: Azure's host agent
		"169.254.0.0/16",   // link-local
		"172.16.0.0/12",    // private
		"192.0.0.0/24",     // protocol assignments
		"192.0.2.0/24",     // documentation
		"192.88.99.0/24",   // 6to4 relays
		"192.168.0.0/16",   // private
		"198.18.0.0/15",    // benchmarking
		"198.51.100.0/24",  // documentation
		"203.0.113.0/24",   // documentation
		"224.0.0.0/4",      // multicast
		"240.0.0.0/4",      // reserved, and broadcast
		"2001::/23",        // protocol assignments, Teredo among them
		"2001:db8::/32",    // documentation
		"3fff::/20",        // documentation
	)
	globalUnicast = netip.MustParsePrefix("2000::/3")
	nat64         = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour     = netip.MustParsePrefix("2002::/16")
)

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

// permits reports whether addr may be dialled.
func (p Policy) permits(addr netip.Addr) bool {
	addr = destination(addr.WithZone(""))
	holds := func(prefix netip.Prefix) bool { return prefix.Contains(addr) }
	public := (addr.Is4() || holds(globalUnicast)) && !slices.ContainsFunc(special, holds)
	return public || slices.ContainsFunc(p.Allowed, holds)
}

// destination returns the IPv4 address that addr stands for, or else addr.
func destination(addr netip.Addr) netip.Addr {
	bytes := addr.As16()
	switch {
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(bytes[2:6]))
	}
	return addr.Unmap()
}
