package daemon

import (
	"context"
	"errors"
	"fmt"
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

// peerHost is one entry of --join, or a Node.
type peerHost struct {
	name      string // empty for a literal address
	port      uint16
	addresses []netip.Addr
	tried     bool
	err       error
}

func (h peerHost) String() string {
	if h.name == "" {
		return h.addresses[0].String()
	}
	return h.name
}

func parseJoin(entries []string, defaultPort uint16) ([]peerHost, error) {
	var hosts []peerHost
	for _, entry := range entries {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		host, err := parseJoinEntry(entry, defaultPort)
		if err != nil {
			return nil, fmt.Errorf("--join %q: %w", entry, err)
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

func parseJoinEntry(entry string, port uint16) (peerHost, error) {
	malformed := errors.New("must be a host name or an IP address, with an optional port: HOST:PORT, or [IPv6]:PORT")
	name, portText, err := net.SplitHostPort(entry)
	if err != nil { // no port, though a bare IPv6 address has colons
		name = entry
		if strings.HasPrefix(entry, "[") && strings.HasSuffix(entry, "]") {
			name = entry[1 : len(entry)-1]
		}
	} else {
		number, err := strconv.ParseUint(portText, 10, 16)
		if err != nil || number == 0 {
			return peerHost{}, malformed
		}
		port = uint16(number)
	}
	switch address, err := netip.ParseAddr(name); {
	case err == nil && linkScoped(address):
		return peerHost{}, errors.New("is link-local or has a zone; give the peer's global or unique local address")
	case err == nil:
		return peerHost{port: port, addresses: []netip.Addr{address.Unmap()}, tried: true}, nil
	case hostName.MatchString(name):
		return peerHost{port: port, name: name}, nil
	}
	return peerHost{}, malformed
}

// linkScoped addresses need an interface's name, which means nothing to another node.
func linkScoped(address netip.Addr) bool {
	return address.Zone() != "" || address.Unmap().Is6() && address.IsLinkLocalUnicast()
}

func lookUp(ctx context.Context, name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	addresses = slices.DeleteFunc(addresses, linkScoped)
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

func (s *session) peerHosts() []peerHost {
	hosts := slices.Clone(s.join)
	for _, node := range s.cluster.Nodes {
		hosts = append(hosts, peerHost{name: node.Name, port: s.options.GossipPort, addresses: node.IPs()})
	}
	return hosts
}

// seeds returns where peers may be found from the address that gossip uses.
func (s *session) seeds() []netip.AddrPort { return s.seedsOf(familyOf(s.binding.address)) }

// seedsOf lets stored peers stand in until the Nodes, or the names in --join, are known.
func (s *session) seedsOf(wanted family) []netip.AddrPort {
	seeds := wanted.endpoints(s.peerHosts())
	complete := s.cluster.Nodes != nil
	if s.options.fileMode() {
		complete = len(s.join) > 0 && !slices.ContainsFunc(s.join, func(host peerHost) bool { return len(host.addresses) == 0 })
	}
	for _, peer := range s.storedPeers {
		if !complete && wanted.has(peer.Addr()) {
			seeds = append(seeds, peer)
		}
	}
	slices.SortFunc(seeds, netip.AddrPort.Compare)
	return slices.Compact(seeds)
}
