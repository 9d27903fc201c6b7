package main

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

const (
	checkPort = 8080
	// recovery is how long a trial waits for service to return before it calls the outage endless.
	recovery = 15 * time.Second
)

// program is Holdfast or keepalived, with its heartbeat. Keepalived without one has MetalK8s's settings.
type program struct {
	keepalived bool
	interval   time.Duration
}

var (
	holdfast = program{interval: vip.DefaultHeartbeat}
	metalK8s = program{keepalived: true}
	tuned    = program{keepalived: true, interval: vip.DefaultHeartbeat}
)

func (p program) String() string {
	switch {
	case p == holdfast:
		return "Holdfast"
	case p == metalK8s:
		return "keepalived, MetalK8s"
	case p.keepalived:
		return fmt.Sprintf("keepalived, tuned %d ms", p.interval.Milliseconds())
	default:
		return fmt.Sprintf("Holdfast, %d ms", p.interval.Milliseconds())
	}
}

// layout is how a scene differs from three nodes with one link and no check.
type layout struct {
	check bool
	// twoLinks puts the address on another link than gossip.
	twoLinks bool
	// pair is two nodes and a gateway.
	pair bool
	// ipv6 gives the hosts IPv6 in place of IPv4.
	ipv6 bool
}

// scene is a program that serves one address, and what measures it.
type scene struct {
	t       lab.TB
	lab     *lab.Lab
	program program
	addr    netip.Addr
	nodes   []*lab.Host
	// holder is the node that had the address before the fault.
	holder    *lab.Host
	client    *lab.Host
	cluster   *lab.Cluster // nil for keepalived
	processes map[*lab.Host]*lab.Process
	servers   map[*lab.Host]*lab.Server
	watcher   *lab.Watcher
	stream    *lab.Stream
}

func newScene(t lab.TB, p program, shape layout) *scene {
	stack := lab.IPv4
	if shape.ipv6 {
		stack = lab.IPv6
	}
	l := lab.NewWith(t, stack)
	s := &scene{t: t, lab: l, program: p, processes: map[*lab.Host]*lab.Process{}, servers: map[*lab.Host]*lab.Server{}}
	network := l.LAN
	switch {
	case shape.twoLinks:
		network = l.AddSecondNetwork()
		s.nodes = l.AddNodes(3, network)
	case shape.pair:
		l.AddGateway()
		s.nodes = l.AddNodes(2)
	default:
		s.nodes = l.AddNodes(3)
	}
	s.addr, s.client = network.VIP(0), network.AddHost("client")
	if shape.check {
		for _, h := range s.nodes {
			s.servers[h] = h.ServeHTTP(checkPort)
		}
	}
	if p.keepalived {
		s.startKeepalived(shape)
	} else {
		s.startHoldfast(shape)
	}
	s.holder, s.watcher = l.WaitHolder(s.addr), l.Watch()
	return s
}

func (s *scene) startHoldfast(shape layout) {
	check := lab.NoCheck
	if shape.check {
		check = lab.HTTPCheck(checkPort)
	}
	config := lab.Config(lab.Pool{Name: "default", Addrs: []netip.Addr{s.addr}, Fields: []string{check}})
	s.cluster = s.lab.NewCluster(s.nodes, config, "--heartbeat", s.program.interval.String())
	s.cluster.Start()
	s.cluster.WaitSettled()
	for _, d := range s.cluster.Daemons {
		s.processes[d.Host] = d.Process
	}
	if shape.check {
		time.Sleep(2 * time.Second) // until the check has risen everywhere
	}
}

func (s *scene) startKeepalived(shape layout) {
	const checkWeight = 60
	for i, h := range s.nodes {
		k := lab.Keepalived{Addrs: []netip.Addr{s.addr}, Master: i == 0, Interval: s.program.interval, Leg: h.Legs[len(h.Legs)-1]}
		// Priorities as they are while the check passes.
		switch {
		case s.program != metalK8s:
			k.Priority = 254 - i
		case i == 0:
			k.Priority = 210
		default:
			k.Priority = 160
		}
		if shape.check {
			k.Priority -= checkWeight
			k.CheckURL = fmt.Sprintf("http://127.0.0.1:%d/healthz", checkPort)
		}
		s.processes[h] = h.StartKeepalived(k)
	}
	lab.Eventually(s.t, s.lab.HeldBy(s.addr, s.nodes[0]))
}

// begin starts the client, and returns at a random point of a cycle of that length.
func (s *scene) begin(cycle time.Duration) {
	s.stream = s.client.Stream(s.addr)
	randomMoment(cycle)
	if err := s.watcher.Unchanged(); err != nil {
		s.t.Fatalf("before the fault: %v", err)
	}
	s.stream.Reset()
}

func randomMoment(cycle time.Duration) { time.Sleep(300*time.Millisecond + rand.N(cycle)) }

// beat is the program's heartbeat or advert interval.
func (s *scene) beat() time.Duration {
	if s.program == metalK8s {
		return time.Second
	}
	return s.program.interval
}

// until returns the milliseconds from start to the address's next appearance on a host, any if nil.
func (s *scene) until(start time.Time, on *lab.Host, limit time.Duration) float64 {
	elapsed := endless
	_ = lab.Poll(limit, func() error { // endless says that it failed
		for _, e := range s.watcher.Events() {
			if e.Added && e.Time.After(start) && (on == nil || e.Host == on) {
				elapsed = ms(e.Time.Sub(start))
				return nil
			}
		}
		return fmt.Errorf("%s has not appeared", s.addr)
	})
	return elapsed
}

// finish waits for service to return, and sums up.
func (s *scene) finish() sample { return observe(s.watcher, s.stream) }

func observe(watcher *lab.Watcher, streams ...*lab.Stream) sample {
	result := sample{}
	for _, stream := range streams {
		if stream.Flowing(recovery) != nil {
			result[outage] = endless
		}
	}
	// Let a handover end, and catch a relapse.
	time.Sleep(200 * time.Millisecond)
	for _, stream := range streams {
		report := stream.Report()
		result[outage] = max(result[outage], ms(report.Outage))
		result[lost] += float64(report.Lost)
		result[stall] = max(result[stall], ms(report.Stall))
	}
	result[moves] = float64(len(watcher.Moves()))
	result[twoHolders] = ms(watcher.LongestOverlap())
	for _, overlap := range watcher.Overlaps() {
		if overlap.End.IsZero() {
			result[twoHolders] = endless
		}
	}
	return result
}
