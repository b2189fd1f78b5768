package route

import (
	"net/http"
	"net/netip"
)

// Address returns where a request comes from.
func Address(r *http.Request) netip.Addr {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // all that have none count as one
	return from.Addr()
}

// Network stands for an address in a limit. One IPv6 host commonly has a whole /64.
func Network(address netip.Addr) netip.Prefix {
	address = address.Unmap()
	prefix, _ := address.Prefix(min(address.BitLen(), 64)) // the length always fits
	return prefix
}
