package main

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

// fault is something that can go wrong with a node, and be undone.
type fault struct {
	name    string
	longest time.Duration
	inject  func(s *soak, h *lab.Host) (undo func())

	harmless bool // on its own it may move nothing
	brief    bool // it must end on time to be harmless
	restarts bool // the process is replaced
	stops    bool // the daemon cannot act meanwhile
	cuts     bool // some nodes do not hear each other
	oneWay   bool // frames pass in one direction only
}

var faults = []fault{
	{name: "unplug", longest: 8 * time.Second, cuts: true, inject: toggle((*lab.Host).Unplug, (*lab.Host).Plug)},
	{name: "cut carrier", longest: 8 * time.Second, cuts: true, inject: toggle((*lab.Host).CutCarrier, (*lab.Host).RestoreCarrier)},
	{name: "split off with a neighbour", longest: 8 * time.Second, cuts: true, inject: split},
	{name: "deafen", longest: 8 * time.Second, cuts: true, oneWay: true, inject: func(_ *soak, h *lab.Host) func() { return h.Legs[0].Deafen() }},
	{name: "mute", longest: 8 * time.Second, cuts: true, oneWay: true, inject: func(_ *soak, h *lab.Host) func() { return h.Legs[0].Mute() }},
	{name: "cut power", longest: 5 * time.Second, restarts: true, inject: powerCut},
	{name: "SIGTERM", longest: 5 * time.Second, restarts: true, inject: daemon(func(d *lab.Daemon) { d.Stop() }, (*lab.Daemon).Start)},
	{name: "SIGKILL", longest: 15 * time.Second, restarts: true, stops: true, inject: daemon((*lab.Daemon).Kill, (*lab.Daemon).Start)},
	{name: "freeze", longest: 15 * time.Second, stops: true, inject: daemon((*lab.Daemon).Freeze, (*lab.Daemon).Thaw)},
	{name: "SIGKILL briefly", longest: 4 * time.Second, harmless: true, brief: true, restarts: true, stops: true, inject: daemon((*lab.Daemon).Kill, (*lab.Daemon).Start)},
	{name: "freeze briefly", longest: 5 * time.Second, harmless: true, brief: true, stops: true, inject: daemon((*lab.Daemon).Freeze, (*lab.Daemon).Thaw)},
	{name: "firewall", longest: 15 * time.Second, harmless: true, inject: firewall(lab.Traffic{})},
	{name: "firewall inbound", longest: 15 * time.Second, harmless: true, inject: firewall(lab.Traffic{Direction: lab.Inbound})},
	{name: "firewall outbound UDP", longest: 15 * time.Second, harmless: true, inject: firewall(lab.Traffic{Direction: lab.Outbound, Protocol: "udp"})},
	{name: "lose 5% of frames around", longest: 10 * time.Second, harmless: true, inject: func(s *soak, _ *lab.Host) func() { return s.lab.LAN.Lose(5) }},
	{name: "delete the addresses of", longest: time.Second, harmless: true, inject: deleteAddresses},
	{name: "check refuses", longest: 5 * time.Second, inject: failCheck((*lab.Server).Refuse)},
	{name: "check hangs", longest: 6 * time.Second, inject: failCheck((*lab.Server).Hang)},
	{name: "add and remove addresses beside", longest: 4 * time.Second, inject: edit},
}

// strike is a fault on a node. The next one follows after lasts, and the next repair after after.
type strike struct {
	fault
	target       *lab.Host
	lasts, after time.Duration
}

func (k strike) String() string { return fmt.Sprintf("(%s %s, %s)", k.name, k.target, k.lasts) }

// plan draws one fault, or two that overlap, of different kinds and on different nodes.
// It is the only user of the seed, so timing cannot change a run's faults.
func (s *soak) plan() []strike {
	var plan []strike
	for count := 1 + s.random.IntN(2); len(plan) < count; {
		f, node := faults[s.random.IntN(len(faults))], s.random.IntN(nodes)
		next := strike{f, s.cluster.Hosts[node], s.upTo(f.longest), s.upTo(time.Second)}
		clashes := func(k strike) bool { return k.name == f.name || k.target == next.target }
		if (node >= elders || !f.restarts) && !slices.ContainsFunc(plan, clashes) {
			plan = append(plan, next)
		}
	}
	return plan
}

func (s *soak) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(limit.Milliseconds())) * time.Millisecond
}

func toggle(do, undo func(*lab.Host)) func(*soak, *lab.Host) func() {
	return func(_ *soak, h *lab.Host) func() {
		do(h)
		return func() { undo(h) }
	}
}

func daemon(do, undo func(*lab.Daemon)) func(*soak, *lab.Host) func() {
	return func(s *soak, h *lab.Host) func() {
		do(s.cluster.On(h))
		return func() { undo(s.cluster.On(h)) }
	}
}

func powerCut(s *soak, h *lab.Host) func() {
	h.PowerOff()
	return func() {
		h.PowerOn()
		s.cluster.On(h).Start()
	}
}

func split(s *soak, h *lab.Host) func() {
	hosts := s.cluster.Hosts
	s.lab.LAN.Split(h, hosts[(slices.Index(hosts, h)+1)%nodes])
	return s.lab.LAN.Heal
}

func firewall(traffic lab.Traffic) func(*soak, *lab.Host) func() {
	traffic.Port = lab.GossipPort
	return func(_ *soak, h *lab.Host) func() { return h.Block(traffic) }
}

func deleteAddresses(_ *soak, h *lab.Host) func() {
	for _, addr := range h.Addrs() {
		_ = h.Legs[0].TryDeleteAddr(lab.Single(addr)) // it may have just moved
	}
	return func() {}
}

func failCheck(fail func(*lab.Server)) func(*soak, *lab.Host) func() {
	return func(s *soak, h *lab.Host) func() {
		fail(s.servers[h])
		return func() { s.servers[h].Respond(http.StatusOK) }
	}
}

func edit(s *soak, _ *lab.Host) func() {
	s.cluster.SetConfig(s.config(s.spare...))
	return func() { s.cluster.SetConfig(s.config()) }
}
