package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	nodes = 5
	// elders is how many daemons are never restarted, so that a leak has time to show.
	elders      = 2
	checkPort   = 8080
	metricsAddr = "127.0.0.1:9100"

	// serveWithin bounds the return of service: an address's lifetime, and plenty to spare.
	serveWithin = 20 * time.Second
	// spreadWithin allows for the growing wait of a node that keeps failing.
	spreadWithin = 3 * time.Minute
	// calm is watched after each round for moves without a cause.
	calm = 2 * time.Second
)

type soak struct {
	t       lab.TB
	random  *rand.Rand
	lab     *lab.Lab
	cluster *lab.Cluster
	client  *lab.Host
	servers map[*lab.Host]*lab.Server
	streams map[netip.Addr]*lab.Stream

	plain, checked []netip.Addr
	// spare, one of each family, join the plain pool and leave it again.
	spare []netip.Addr
}

func newSoak(t lab.TB, seed uint64) *soak {
	l := lab.NewWith(t, lab.DualStack)
	// The families alternate, so that each pool has both.
	var addrs []netip.Addr
	for i := range 7 {
		addrs = append(addrs, l.LAN.VIP(i), l.LAN.V6.VIP(i))
	}
	s := &soak{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), lab: l, client: l.AddHost("client"),
		servers: map[*lab.Host]*lab.Server{}, streams: map[netip.Addr]*lab.Stream{},
		plain: addrs[:7], checked: addrs[7:12], spare: addrs[12:],
	}
	hosts := l.AddNodes(nodes)
	for _, h := range hosts {
		s.servers[h] = h.ServeHTTP(checkPort)
	}
	s.cluster = l.NewCluster(hosts, s.config(), "--rebalance-delay=1s", "--metrics-listen", metricsAddr)
	s.cluster.Start()
	lab.EventuallyWithin(t, spreadWithin, s.converged)
	for _, addr := range addrs[:12] {
		s.streams[addr] = s.client.StreamEvery(addr, 20*time.Millisecond)
	}
	return s
}

func (s *soak) config(extra ...netip.Addr) string {
	return lab.Config(
		lab.Pool{Name: "plain", Addrs: slices.Concat(s.plain, extra), Fields: []string{lab.NoCheck}},
		lab.Pool{Name: "checked", Addrs: s.checked, Fields: []string{lab.HTTPCheck(checkPort)}},
	)
}

func (s *soak) run(duration time.Duration) {
	histories := make([][]footprint, elders)
	for start := time.Now(); time.Since(start) < duration; {
		s.round(s.plan())
		for i := range histories {
			histories[i] = append(histories[i], measure(s.t, s.cluster.Daemons[i]))
		}
	}
	for i, history := range histories {
		verdict, err := flat(history)
		fmt.Printf("%s: %s\n", s.cluster.Hosts[i], verdict)
		if err != nil {
			s.t.Errorf("%s: %v", s.cluster.Hosts[i], err)
		}
	}
}

// round injects faults into a settled cluster, undoes them, and checks what happened.
func (s *soak) round(plan []strike) {
	fmt.Printf("%s %v\n", time.Now().Format("15:04:05.000"), plan)
	watcher := s.lab.Watch()
	defer watcher.Close()
	excuses := s.inflict(plan)

	s.expect("after the faults", serveWithin, s.served)
	s.expect("after the faults", spreadWithin, s.converged)
	s.expect("once settled", serveWithin, s.pointed)
	moves := watcher.Moves()
	if len(plan) == 1 && plan[0].harmless && len(moves) > 0 {
		s.t.Fatalf("a move without a cause: %s", moves[0])
	}
	settled := len(watcher.Events())
	time.Sleep(calm)
	if events := watcher.Events(); len(events) > settled {
		s.t.Fatalf("a change without a cause: %s", events[settled])
	}
	lab.Must(s.t, watcher.NeverTentative())
	for _, overlap := range watcher.Overlaps() {
		if unexcused(overlap, excuses) > longestRepair {
			s.t.Fatalf("two holders for too long: %s", overlap)
		}
	}
	fmt.Printf("             %d moves, two holders for at most %s\n", len(moves), watcher.LongestOverlap().Round(time.Millisecond))
}

func (s *soak) inflict(plan []strike) []excuse {
	start := time.Now()
	undo := make([]func(), len(plan))
	for i, strike := range plan {
		undo[i] = strike.inject(s, strike.target)
		time.Sleep(strike.lasts)
	}
	if len(plan) == 1 && !plan[0].brief {
		s.expect("during the fault", serveWithin, s.served)
	}
	cut := slices.ContainsFunc(plan, func(k strike) bool { return k.cuts })
	var excuses []excuse
	for i, strike := range plan {
		undo[i]()
		// A stopped daemon cannot remove a copy that a cut has left it with, and one-way links
		// keep rivals from hearing each other's ARP.
		if strike.stops && cut || strike.oneWay {
			excuses = append(excuses, excuse{strike.target, start, time.Now()})
		}
		time.Sleep(strike.after)
	}
	return excuses
}

func (s *soak) expect(when string, limit time.Duration, check func() error) {
	// Slowly, since asking five daemons and their kernels is most of this program's work.
	deadline := time.Now().Add(limit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			s.t.Fatalf("%s, still after %s: %v", when, limit, err)
		}
		time.Sleep(300 * time.Millisecond)
	}
}

// served checks that the client reaches every address.
func (s *soak) served() error {
	results := make(chan error)
	for _, stream := range s.streams {
		go func() { results <- stream.Flowing(2 * time.Second) }()
	}
	var err error
	for range s.streams {
		err = errors.Join(err, <-results)
	}
	return err
}

func (s *soak) converged() error {
	for _, d := range s.cluster.Daemons {
		if !d.Running() {
			s.t.Fatalf("the daemon on %s has exited", d.Host)
		}
	}
	for _, check := range []func() error{
		s.lab.HeldBy(s.spare[0]), s.lab.HeldBy(s.spare[1]),
		s.lab.Spread(s.plain, s.cluster.Hosts...), s.lab.Spread(s.checked, s.cluster.Hosts...), s.cluster.Settled,
	} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// pointed checks that the client's neighbour cache names each address's holder.
func (s *soak) pointed() error {
	placement := s.lab.Placement()
	for addr := range s.streams {
		holders, mac := placement[addr], s.client.Neighbour(addr)
		if len(holders) != 1 || !bytes.Equal(holders[0].Legs[0].MAC, mac) {
			return fmt.Errorf("the client has %s at %s, but %v hold it", addr, mac, holders)
		}
	}
	return s.served()
}
