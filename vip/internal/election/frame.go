package election

import (
	"bytes"
	"fmt"
	"net/netip"
)

// MAC is an Ethernet address.
type MAC [6]byte

// Broadcast reaches every host on a link. For IPv6 it stands for the all-nodes group.
var Broadcast = MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// Whoever reaches any host that has addr. For IPv6 that is the solicited-node group,
// which every stack must answer but other members need not hear.
func Whoever(addr netip.Addr) MAC {
	if addr.Is4() {
		return Broadcast
	}
	a := addr.As16()
	return MAC{0x33, 0x33, 0xff, a[13], a[14], a[15]}
}

func (m MAC) String() string {
	return fmt.Sprintf("%02x:%02x:%02x:%02x:%02x:%02x", m[0], m[1], m[2], m[3], m[4], m[5])
}

func (m MAC) below(other MAC) bool { return bytes.Compare(m[:], other[:]) < 0 }

// FrameKind is what a frame says about an address.
type FrameKind uint8

const (
	// Probe asks who has the address. It changes no cache's entry for it.
	Probe FrameKind = iota + 1
	// Answer is a kernel's reply to a Probe.
	Answer
	// Announcement is gratuitous ARP in the form of a request, or an unsolicited neighbour advertisement.
	Announcement
	// AnnouncementReply is gratuitous ARP in the form of a reply; some hosts heed only this one.
	// IPv6 has one form, which is then sent again.
	AnnouncementReply
	// Use is any other frame whose sender has the address.
	Use
)

func (k FrameKind) announces() bool { return k == Announcement || k == AnnouncementReply }

// Frame is sent or heard: ARP for an IPv4 address, and neighbour discovery for an IPv6 one.
type Frame struct {
	Kind     FrameKind
	Link     int
	From, To MAC
	Addr     netip.Addr
}

// Sent tells when the last Tick's frames had left. If the process was paused on the way,
// the wait for their answers starts only now.
func (m *Machine) Sent(now Time) {
	if now > m.now+m.settings.round()/2 {
		m.answersDue = now + m.settings.round()/2
	}
}

// Hear takes in a frame.
func (m *Machine) Hear(now Time, f Frame) {
	m.now = now
	l := m.linkOf(f.Link, f.Addr)
	sender := m.memberByMAC[f.From]
	if l == nil || sender == m.self {
		return
	}
	if !m.settings.Arbiter && !f.Kind.announces() {
		return
	}
	m.linkHeard(l, f, sender)
	if sender != nil {
		m.memberHeard(sender, l)
	}
	s := m.slotByAddr[f.Addr]
	if s == nil || s.link() != l {
		return
	}
	if f.To == Broadcast && f.Kind != Use {
		m.medium.charge(now, 1+max(len(m.members), len(m.seeds))/membersPerCharge)
	}
	// A standby in the last rounds of a burst counts, since an heir then adds without another probe.
	if sender != nil && f.To == Broadcast && (s.state == Vacant && f.Kind != Use || s.holder != sender && f.Kind == Probe) {
		sender.claimingAt = m.now
	}
	switch {
	case f.Kind == Probe:
		m.probeHeard(s, f)
	case sender != nil && m.answersForSideCopy(sender, s, f):
	case s.claim != nil:
		m.rivalHeard(s, f, sender)
	default:
		m.holderHeard(s, f, sender)
	}
}

// answersForSideCopy reports whether a frame may stem from a copy on a device such as
// kube-ipvs0. Such a member's frames count only while it could still hold ours.
func (m *Machine) answersForSideCopy(p *member, s *slot, f Frame) bool {
	if !p.side[s.addr] {
		return false
	}
	if f.Kind.announces() {
		s.announcer, s.announcedAt = p, m.now
		return false
	}
	if s.announcer == p && m.now < s.announcedAt+p.profile.Lifetime {
		return false
	}
	r := s.remoteOf(p)
	return r == nil || !p.vouched && m.now >= r.expiry()
}
