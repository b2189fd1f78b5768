package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// Hosts is the destinations that a proxy serves. The operator named them, so they may be private.
type Hosts map[destination]bool

type destination struct{ host, port string }

var hostName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// ParseHosts reads entries of the form host:port, or host, which stands for its ports 80 and 443.
func ParseHosts(entries []string) (Hosts, error) {
	hosts := make(Hosts)
	for _, entry := range entries {
		host, port, err := net.SplitHostPort(entry)
		ports := []string{port}
		if err != nil {
			host, ports = strings.Trim(entry, "[]"), []string{"80", "443"}
		}
		host = strings.ToLower(host)
		_, notAddress := netip.ParseAddr(host)
		if number, err := strconv.ParseUint(ports[0], 10, 16); err != nil || number == 0 || notAddress != nil && !hostName.MatchString(host) {
			return nil, fmt.Errorf("%q is neither a host nor host:port, such as api.example.com or 10.0.0.7:8000", entry)
		}
		for _, port := range ports {
			hosts[destination{host, port}] = true
		}
	}
	return hosts, nil
}

func (h Hosts) has(host, port string) bool { return h[destination{strings.ToLower(host), port}] }
