package election

import (
	"bytes"
	"fmt"
	"net/netip"
)

// MAC is an Ethernet address.
type MAC [6]byte

// Broadcast reaches every host on a link.
var Broadcast = MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

func (m MAC) String() string {
	return fmt.Sprintf("%02x:%02x:%02x:%02x:%02x:%02x", m[0], m[1], m[2], m[3], m[4], m[5])
}

func (m MAC) below(other MAC) bool { return bytes.Compare(m[:], other[:]) < 0 }

// FrameKind is what an ARP frame says about an address.
type FrameKind uint8

const (
	// Probe asks who has the address. It comes from 0.0.0.0, so it changes no cache (RFC 5227).
	Probe FrameKind = iota + 1
	// Answer is a kernel's reply to a Probe.
	Answer
	// Announcement is gratuitous ARP in the form of a request.
	Announcement
	// AnnouncementReply is gratuitous ARP in the form of a reply; some hosts heed only this one.
	AnnouncementReply
	// Use is any other frame whose sender has the address.
	Use
)

func (k FrameKind) announces() bool { return k == Announcement || k == AnnouncementReply }

// Frame is an ARP frame, sent or heard.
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

// Hear takes in an ARP frame.
func (m *Machine) Hear(now Time, f Frame) {
	m.now = now
	l := m.linkByIndex[f.Link]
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
	if sender != nil && s.state == Vacant && f.To == Broadcast && f.Kind != Use {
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
