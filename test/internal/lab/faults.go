package lab

import (
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// Unplug takes the leg off its switch and leaves its carrier up.
func (leg *Leg) Unplug() {
	l := leg.Host.lab
	l.t.Helper()
	l.must("unplug", l.fabric.netlink.LinkSetNoMaster(leg.port))
	l.rewire(func() { leg.unplugged = true })
}

// Plug undoes Unplug.
func (leg *Leg) Plug() {
	l := leg.Host.lab
	l.t.Helper()
	l.rewire(func() { leg.unplugged = false })
	l.must("plug", l.fabric.netlink.LinkSetMaster(leg.port, leg.bridge))
}

// CutCarrier shuts the switch's port, which the host sees as a lost carrier.
func (leg *Leg) CutCarrier() {
	l := leg.Host.lab
	l.t.Helper()
	l.must("cut the carrier", l.fabric.netlink.LinkSetDown(leg.port))
	l.rewire(func() { leg.severed = true })
}

// RestoreCarrier undoes CutCarrier.
func (leg *Leg) RestoreCarrier() {
	l := leg.Host.lab
	l.t.Helper()
	l.rewire(func() { leg.severed = false })
	l.must("restore the carrier", l.fabric.netlink.LinkSetUp(leg.port))
}

// Unplug takes every leg off its switch. The host's programs run on.
func (h *Host) Unplug() { h.eachLeg((*Leg).Unplug) }

// Plug undoes Unplug.
func (h *Host) Plug() { h.eachLeg((*Leg).Plug) }

// CutCarrier cuts the carrier of every leg.
func (h *Host) CutCarrier() { h.eachLeg((*Leg).CutCarrier) }

// RestoreCarrier undoes CutCarrier.
func (h *Host) RestoreCarrier() { h.eachLeg((*Leg).RestoreCarrier) }

func (h *Host) eachLeg(f func(*Leg)) {
	for _, leg := range h.Legs {
		f(leg)
	}
}

// PowerOff silences the host at once, kills its programs, and makes its kernel forget virtual IPs and neighbours.
func (h *Host) PowerOff() {
	h.lab.t.Helper()
	h.Unplug()
	for _, p := range h.processes {
		p.Kill()
	}
	for _, c := range h.copies() {
		_ = c.leg.TryDeleteAddr(c.prefix) // it may have just expired
	}
	for _, leg := range h.Legs {
		neighbours, err := dump(func() ([]netlink.Neigh, error) {
			return h.ns.netlink.NeighList(leg.link.Attrs().Index, netlink.FAMILY_ALL)
		})
		h.lab.must("list neighbours", err)
		for _, neighbour := range neighbours {
			_ = h.ns.netlink.NeighDel(&neighbour) // likewise
		}
	}
}

// PowerOn brings the host back with nothing running. Start its programs again with [Process.Start].
func (h *Host) PowerOn() { h.Plug() }

// Split moves the hosts' legs to a switch of their own, where they still hear each other.
func (n *Network) Split(hosts ...*Host) {
	n.lab.t.Helper()
	side := n.lab.addBridge()
	for _, leg := range n.legs {
		if slices.Contains(hosts, leg.Host) {
			leg.moveTo(side)
		}
	}
}

// Heal undoes every Split.
func (n *Network) Heal() {
	n.lab.t.Helper()
	for _, leg := range n.legs {
		if leg.bridge != n.bridge {
			leg.moveTo(n.bridge)
		}
	}
}

func (leg *Leg) moveTo(bridge netlink.Link) {
	l := leg.Host.lab
	l.t.Helper()
	l.rewire(func() { leg.bridge = bridge })
	if !leg.unplugged {
		l.must("change switches", l.fabric.netlink.LinkSetMaster(leg.port, bridge))
	}
}

// rewire changes who hears whom, in order with the address events that watchers have yet to read.
func (l *Lab) rewire(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.watchers {
		w.drain()
	}
	change()
	for _, w := range l.watchers {
		w.reviewAll()
	}
}

// Direction is seen from the host that has the firewall.
type Direction int

// The directions of [Traffic].
const (
	BothWays Direction = iota
	Inbound
	Outbound
)

// Traffic selects IP packets. A zero field matches all.
type Traffic struct {
	// Protocol is "udp", "tcp" or another name that nftables knows.
	Protocol string
	// Port matches either end.
	Port      int
	Direction Direction
	// LargerThan counts the bytes of the IP packet.
	LargerThan int
	Peer       netip.Addr
}

// Block drops traffic in the host's firewall until undo is called. ARP and neighbour discovery pass.
func (h *Host) Block(traffic Traffic) (undo func()) {
	h.lab.t.Helper()
	var chains string
	if traffic.Direction != Outbound {
		chains += chain("input", traffic.dropRules("saddr")...)
	}
	if traffic.Direction != Inbound {
		chains += chain("output", traffic.dropRules("daddr")...)
	}
	return h.lab.addTable(h.ns, "inet", chains)
}

func (t Traffic) dropRules(peerField string) []string {
	var match string
	if t.Protocol != "" {
		match += "meta l4proto " + t.Protocol + " "
	} else if t.Port != 0 {
		match += "meta l4proto { tcp, udp } "
	}
	if t.LargerThan > 0 {
		match += fmt.Sprintf("meta length > %d ", t.LargerThan)
	}
	if t.Peer.IsValid() {
		family := "ip"
		if t.Peer.Is6() {
			family = "ip6"
		}
		match += fmt.Sprintf("%s %s %s ", family, peerField, t.Peer)
	}
	if t.Port == 0 {
		return []string{"icmpv6 type { 130-137, 143 } accept", match + "drop"} // with multicast listener discovery
	}
	return []string{fmt.Sprintf("%sth dport %d drop", match, t.Port), fmt.Sprintf("%sth sport %d drop", match, t.Port)}
}

// Nft loads nftables commands in the host.
func (h *Host) Nft(script string) {
	h.lab.t.Helper()
	h.lab.nft(h.ns, script)
}

// Lose makes the switch drop a share of all frames at random, ARP included, until undo is called.
func (n *Network) Lose(percent int) (undo func()) {
	n.lab.t.Helper()
	return n.Filter(fmt.Sprintf("numgen random mod 100 < %d drop", percent))
}

// Filter applies an nftables rule of the bridge family to each frame that the switch forwards,
// such as "ether type arp drop", until undo is called.
func (n *Network) Filter(rule string) (undo func()) {
	n.lab.t.Helper()
	return n.lab.addTable(n.lab.fabric, "bridge", chain("forward", fmt.Sprintf(`iifname "%sp*" %s`, n.bridge.Attrs().Name, rule)))
}

// Deafen drops every frame on its way to the leg, which can still send, until undo is called.
func (leg *Leg) Deafen() (undo func()) {
	leg.Host.lab.t.Helper()
	return leg.Network.Filter(fmt.Sprintf("oifname %q drop", leg.port.Attrs().Name))
}

// Mute drops every frame that the leg sends until undo is called.
func (leg *Leg) Mute() (undo func()) {
	leg.Host.lab.t.Helper()
	return leg.Network.Filter(fmt.Sprintf("iifname %q drop", leg.port.Attrs().Name))
}

// IgnoreQuestions makes the host's kernel answer no ARP request or neighbour solicitation on the leg.
func (leg *Leg) IgnoreQuestions() {
	h := leg.Host
	h.lab.t.Helper()
	h.Sysctl("ipv4/conf/"+leg.Name+"/arp_ignore", "8")
	h.lab.addTable(h.ns, "ip6", chain("input", fmt.Sprintf("iifname %q icmpv6 type nd-neighbor-solicit drop", leg.Name)))
}

func chain(hook string, rules ...string) string {
	return fmt.Sprintf("chain %s {\ntype filter hook %[1]s priority 0\n%s\n}\n", hook, strings.Join(rules, "\n"))
}

func (l *Lab) addTable(ns *namespace, family, chains string) (undo func()) {
	l.t.Helper()
	table := fmt.Sprintf("table %s lab%d", family, l.next())
	l.nft(ns, table+" {\n"+chains+"}\n")
	return func() { l.nft(ns, "delete "+table+"\n") }
}

func (l *Lab) nft(ns *namespace, script string) {
	l.t.Helper()
	cmd := exec.Command(Program(l.t, "nft"), "-f", "-")
	cmd.Stdin = strings.NewReader(script)
	_, err := ns.output(cmd)
	l.must("load firewall rules", err)
}
