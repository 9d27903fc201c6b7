package host

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/election"
)

var (
	virtualIP   = netip.MustParseAddr("10.0.0.100")
	virtualIPv6 = netip.MustParseAddr("2001:db8::100")
)

// The lab's kernel has IFA_PROTO, so only this test covers the rule for older ones.
func TestWhichCopiesAreOurs(t *testing.T) {
	single, other := netip.PrefixFrom(virtualIP, 32), netip.MustParsePrefix("10.0.0.101/32")
	ipv6 := netip.PrefixFrom(virtualIPv6, 128)
	for name, c := range map[string]struct {
		address            address
		modern, before5_18 bool
	}{
		"our protocol":            {address{prefix: other, proto: holdfastProto}, true, true},
		"keepalived's protocol":   {address{prefix: single, proto: 18, label: "eth0:hf"}, false, false},
		"our label":               {address{prefix: other, label: "eth0:hf"}, false, true},
		"label lost, but stored":  {address{prefix: single, label: "eth1"}, false, true},
		"stored, but permanent":   {address{prefix: single, label: "eth0:hf", flags: unix.IFA_F_PERMANENT}, false, false},
		"stored, but a DHCP /24":  {address{prefix: netip.PrefixFrom(virtualIP, 24)}, false, false},
		"IPv6 with our flags":     {address{prefix: ipv6, flags: ipv6Flags | unix.IFA_F_DEPRECATED}, false, true},
		"IPv6 from DHCP":          {address{prefix: ipv6, flags: ipv6Flags}, false, false},
		"neither label nor store": {address{prefix: other, label: "eth0"}, false, false},
	} {
		m := newMarker([]netip.Addr{virtualIP})
		for hasProto, want := range map[bool]bool{true: c.modern, false: c.before5_18} {
			if m.hasProto = hasProto; m.ours(c.address) != want {
				t.Errorf("%s, IFA_PROTO %t: want %t", name, hasProto, want)
			}
		}
	}
}

func TestARPSurvivesTheWire(t *testing.T) {
	for _, kind := range []election.FrameKind{election.Probe, election.Announcement, election.AnnouncementReply} {
		want := election.Frame{Kind: kind, From: election.MAC{2, 0, 0, 0, 0, 1}, Addr: virtualIP}
		payload, err := encodeARP(want)
		if got, ok := decodeARP(payload); err != nil || !ok || got != want {
			t.Errorf("sent %+v, heard %+v (%v)", want, got, err)
		}
		for cut := range payload {
			if got, ok := decodeARP(payload[:cut]); ok {
				t.Errorf("%d bytes were read as %+v", cut, got)
			}
		}
	}
}
