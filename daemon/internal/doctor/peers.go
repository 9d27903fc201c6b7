package doctor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"holdfast.dev/holdfast/daemon/internal/hostnet"
	"holdfast.dev/holdfast/vip"
)

const dialTimeout = 2 * time.Second

// Ports checks that a daemon could listen. The gossip address may lack its IP, and the others may be empty.
func (r *Report) Ports(ctx context.Context, gossip netip.AddrPort, metrics, dns string) {
	address := netip.AddrPortFrom(cmp.Or(gossip.Addr(), netip.IPv4Unspecified()), gossip.Port()).String()
	before := len(*r)
	for _, port := range []struct {
		address, remedy string
		udp             bool
	}{
		{address, "set --gossip-port on every node, or correct --bind-address", true},
		{metrics, "change --metrics-listen", false},
		{dns, "change --dns-listen", true},
	} {
		try := func(socket io.Closer, err error) {
			if err != nil {
				r.Add(Problem, "ports", "%v; free it, or %s", err, port.remedy)
			} else {
				_ = socket.Close()
			}
		}
		var config net.ListenConfig
		if port.address != "" && port.udp {
			try(config.ListenPacket(ctx, "udp", port.address))
		}
		if port.address != "" {
			try(config.Listen(ctx, "tcp", port.address))
		}
	}
	if len(*r) == before {
		r.Add(OK, "ports", "%s is free for gossip, UDP and TCP", address)
	}
}

// Peers connects to each seed and member over TCP. Only a daemon with the key gets an answer over UDP,
// so that verdict is taken from its members, which is nil if none is running, and from its warnings.
func (r *Report) Peers(ctx context.Context, self netip.AddrPort, seeds []netip.AddrPort, members []vip.Member, warnings []vip.Warning) {
	peers := slices.Clone(members)
	for _, seed := range seeds {
		if !slices.ContainsFunc(peers, func(m vip.Member) bool { return m.Address == seed }) {
			peers = append(peers, vip.Member{Address: seed})
		}
	}
	own, _ := hostnet.List() // Host reports a failure
	peers = slices.DeleteFunc(peers, func(m vip.Member) bool {
		return !m.Address.IsValid() || m.Address.Port() == self.Port() && (m.Address.Addr().IsLoopback() || own.Has(m.Address.Addr()))
	})

	dialer := net.Dialer{Timeout: dialTimeout}
	if self.Addr().IsValid() {
		dialer.LocalAddr = &net.TCPAddr{IP: self.Addr().AsSlice()}
	}
	failures := make([]error, len(peers))
	var group errgroup.Group
	group.SetLimit(64)
	for i, peer := range peers {
		group.Go(func() error {
			conn, err := dialer.DialContext(ctx, "tcp", peer.Address.String())
			if failures[i] = err; err == nil {
				_ = conn.Close()
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in failures
	for i, peer := range peers {
		udpBlocked := slices.ContainsFunc(warnings, func(w vip.Warning) bool {
			return w.Code == vip.WarnUDPBlocked && strings.Contains(w.Message, "("+peer.Address.Addr().String()+")")
		})
		r.peer(peer, failures[i], members != nil, udpBlocked)
	}
}

func (r *Report) peer(peer vip.Member, tcp error, running, udpBlocked bool) {
	name, port := peer.Address.String(), peer.Address.Port()
	if peer.Name != "" {
		name = peer.Name + " (" + name + ")"
	}
	heard := peer.State == vip.MemberAlive
	switch {
	case tcp == nil && udpBlocked:
		r.Add(Problem, "peers", "%s is reached over TCP only; allow UDP port %d both ways", name, port)
	case tcp == nil && heard:
		r.Add(OK, "peers", "%s is reached over UDP and TCP, and has the same key", name)
	case tcp == nil && !running:
		r.Add(Skipped, "peers", "%s accepts TCP; start the daemon to have UDP and the key checked too", name)
	case tcp == nil:
		r.Add(Problem, "peers", "%s accepts TCP, but the daemon does not hear it; allow UDP port %d both ways, and give both nodes the same key and --cluster-name", name, port)
	case heard:
		r.Add(Problem, "peers", "the daemon hears %s over UDP, but TCP fails; allow TCP port %d both ways", name, port)
	case errors.Is(tcp, syscall.ECONNREFUSED):
		r.Add(Warning, "peers", "%s refuses connections; if it is meant to run Holdfast, start its daemon, with the same --gossip-port", name)
	default:
		r.Add(Problem, "peers", "%s does not answer; bring it up, or allow UDP and TCP port %d both ways", name, port)
	}
}
