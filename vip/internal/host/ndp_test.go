package host

import (
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/election"
)

var linkLocal = netip.MustParseAddr("fe80::1")

func TestNeighbourDiscoverySurvivesTheWire(t *testing.T) {
	mac := election.MAC{2, 0, 0, 0, 0, 1}
	for name, c := range map[string]struct {
		kind election.FrameKind
		to   election.MAC
		want election.Frame
	}{
		"probe to all":            {election.Probe, election.Broadcast, election.Frame{Kind: election.Probe, Addr: virtualIPv6}},
		"probe, like a client's":  {election.Probe, election.Whoever(virtualIPv6), election.Frame{Kind: election.Use, Addr: linkLocal}},
		"announcement":            {election.Announcement, election.Broadcast, election.Frame{Kind: election.Announcement, Addr: virtualIPv6}},
		"announcement to a rival": {election.AnnouncementReply, mac, election.Frame{Kind: election.Announcement, Addr: virtualIPv6}},
	} {
		packet, err := encodeNDP(election.Frame{Kind: c.kind, From: mac, To: c.to, Addr: virtualIPv6}, sender{source: linkLocal})
		if got, ok := decodeNDP(packet); err != nil || !ok || got != c.want || !passesFilter(t, packet) {
			t.Errorf("%s: want %+v, heard %+v (%v)", name, c.want, got, err)
		}
		for cut := range 64 {
			if got, ok := decodeNDP(packet[:cut]); ok {
				t.Errorf("%s: %d bytes were read as %+v", name, cut, got)
			}
		}
		for what, change := range map[string][2]int{"forwarded": {hopLimitAt, 254}, "UDP": {nextHeaderAt, unix.IPPROTO_UDP}, "ping": {40, 128}} {
			other := slices.Clone(packet)
			if other[change[0]] = byte(change[1]); passesFilter(t, other) {
				t.Errorf("%s: the filter passes a %s packet", name, what)
			}
		}
	}
}

func passesFilter(t *testing.T, packet []byte) bool {
	t.Helper()
	vm, err := bpf.NewVM(slices.Concat(onlyNeighbourDiscovery, []bpf.Instruction{bpf.RetConstant{Val: frameSize}}))
	if err != nil {
		t.Fatal(err)
	}
	kept, err := vm.Run(packet)
	return err == nil && kept > 0
}

func TestOwnIPv6Addresses(t *testing.T) {
	at := func(created uint32, prefix string, flags uint32) address {
		return address{prefix: netip.MustParsePrefix(prefix), created: created, flags: flags}
	}
	prefixes, source := ipv6Prefixes([]address{
		at(9, "2001:db8::100/64", 0), // keepalived's
		at(1, "2001:db8::7/64", unix.IFA_F_TEMPORARY),
		at(2, "2001:db8::11/64", 0),
		at(3, "2001:db8:1::11/64", unix.IFA_F_TENTATIVE),
		at(1, "fe80::1/64", 0),
	})
	want := []netip.Prefix{netip.MustParsePrefix("2001:db8::11/64"), netip.PrefixFrom(linkLocal, 128)}
	if !slices.Equal(prefixes, want) || source != linkLocal {
		t.Errorf("got %v from %s", prefixes, source)
	}
}
