package daemon

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	resolveTimeout = 3 * time.Second
	resolveRetry   = 2 * time.Second
	resolveRefresh = time.Minute
)

// hostName requires a letter in the last label, which tells a name from a mistyped address.
var hostName = regexp.MustCompile(`^([\w-]+\.)*[\w-]*[A-Za-z][\w-]*\.?$`)

// joinHost is one entry of --join.
type joinHost struct {
	name      string // empty for a literal address
	port      uint16
	addresses []netip.Addr
	tried     bool
	err       error
}

func parseJoin(entries []string, defaultPort uint16) ([]joinHost, error) {
	var hosts []joinHost
	for _, entry := range entries {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		host := joinHost{port: defaultPort}
		name, portText, hasPort := strings.Cut(entry, ":")
		port, portErr := strconv.ParseUint(portText, 10, 16)
		address, addressErr := netip.ParseAddr(name)
		if addressErr != nil && !hostName.MatchString(name) || hasPort && (portErr != nil || port == 0) {
			return nil, fmt.Errorf("--join %q: must be a host name or an IPv4 address, with an optional :PORT", entry)
		}
		if hasPort {
			host.port = uint16(port)
		}
		if addressErr == nil {
			host.addresses, host.tried = []netip.Addr{address}, true
		} else {
			host.name = name
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

func lookUp(ctx context.Context, name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", name)
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses, err
}

// resolve keeps the addresses of s.join[i] current. A failed look-up keeps the earlier answer.
func (s *session) resolve(ctx context.Context, i int, name string) {
	var last string
	for retry := resolveRetry; ; {
		addresses, err := lookUp(ctx, name)
		if outcome := fmt.Sprint(addresses, err != nil); outcome != last {
			last = outcome
			s.update(ctx, func() {
				host := &s.join[i]
				if host.tried, host.err = true, err; err == nil {
					host.addresses = addresses
				}
				s.bindStale = true
			})
		}
		pause := resolveRefresh
		if err != nil {
			pause, retry = retry, min(2*retry, resolveRefresh)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// seeds returns where peers may be found. Stored peers stand in until the Nodes, or the names in --join, are known.
func (s *session) seeds() []netip.AddrPort {
	seeds := map[netip.AddrPort]bool{}
	complete := s.options.fileMode() || s.cluster.Nodes != nil
	for _, host := range s.join {
		complete = complete && len(host.addresses) > 0
		for _, address := range host.addresses {
			seeds[netip.AddrPortFrom(address, host.port)] = true
		}
	}
	for _, node := range s.cluster.Nodes {
		if node.IP.IsValid() {
			seeds[netip.AddrPortFrom(node.IP, s.options.GossipPort)] = true
		}
	}
	if !complete || s.options.fileMode() && len(s.join) == 0 {
		for _, peer := range s.storedPeers {
			seeds[peer] = true
		}
	}
	return slices.SortedFunc(maps.Keys(seeds), netip.AddrPort.Compare)
}
