package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	// quickShare shortens only the wait for an even spread before a trial.
	quickShare = "--rebalance-delay=1s"
	// calmDown lets the repeated announcements of a first claim pass.
	calmDown = 8 * time.Second
)

// fleet is Holdfast with many addresses.
type fleet struct {
	t       lab.TB
	lab     *lab.Lab
	addrs   []netip.Addr
	cluster *lab.Cluster
	client  *lab.Host
}

func startFleet(t lab.TB, nodes, addresses int) *fleet {
	l := lab.NewOn(t, lab.LargeSubnet)
	f := &fleet{t: t, lab: l, addrs: l.LAN.VIPs(addresses), client: l.AddHost("client")}
	f.cluster = l.NewCluster(l.AddNodes(nodes), lab.PoolConfig(f.addrs...), quickShare)
	f.cluster.Start()
	f.settle()
	return f
}

func (f *fleet) settle() {
	lab.EventuallyWithin(f.t, 2*lab.Patience, f.lab.Spread(f.addrs, f.cluster.Hosts...))
	f.cluster.WaitSettled()
}

// lose unplugs a node. An address is back once another kernel has it and the client has heard so.
func (f *fleet) lose(victim *lab.Host) (result sample, orphans int) {
	addrs := victim.Addrs()
	watcher, sniffer := f.lab.Watch(addrs...), f.client.Legs[0].Sniff()
	stream := f.client.Stream(addrs[len(addrs)-1])
	defer watcher.Close()
	defer sniffer.Close()
	defer stream.Close()
	randomMoment(holdfast.interval)
	stream.Reset()
	start := time.Now()
	victim.Unplug()
	time.Sleep(500 * time.Millisecond) // polling would compete with the failover

	var last time.Time
	err := lab.Poll(recovery, func() (err error) {
		last, err = lastReturn(addrs, victim, start, watcher.Events(), sniffer.Frames())
		return err
	})
	result = observe(watcher, stream)
	result[lastBack] = ms(last.Sub(start))
	if err != nil {
		result[lastBack] = endless
	}
	result[uneven] = oneIf(lab.Poll(recovery, f.lab.Spread(f.addrs, f.cluster.Except(victim)...)) != nil)
	return result, len(addrs)
}

func lastReturn(addrs []netip.Addr, victim *lab.Host, start time.Time, events []lab.Event, frames []lab.Frame) (time.Time, error) {
	added, announced := map[netip.Addr]time.Time{}, map[netip.Addr]time.Time{}
	note := func(first map[netip.Addr]time.Time, addr netip.Addr, at time.Time) {
		if first[addr].IsZero() && at.After(start) {
			first[addr] = at
		}
	}
	for _, e := range events {
		if e.Added && e.Host != victim {
			note(added, e.Addr, e.Time)
		}
	}
	for _, frame := range frames {
		if frame.Kind == lab.Announcement && frame.Source.String() != victim.Legs[0].MAC.String() {
			note(announced, frame.Addr, frame.Time)
		}
	}
	last := start
	for _, addr := range addrs {
		for _, at := range []time.Time{added[addr], announced[addr]} {
			if at.IsZero() {
				return last, fmt.Errorf("%s is not back", addr)
			}
			if at.After(last) {
				last = at
			}
		}
	}
	return last, nil
}

func (f *fleet) anyNode() *lab.Host { return f.cluster.Hosts[rand.N(len(f.cluster.Hosts))] }

func thousand(t lab.TB) sample {
	f := startFleet(t, 3, 1000)
	result, _ := f.lose(f.anyNode())
	return result
}

// cost returns a sample for each node, averaged over a period in which nothing happens.
func cost(cluster *lab.Cluster, period time.Duration) []sample {
	totals := func(d *lab.Daemon) sample {
		sent, received := d.Host.Legs[0].Frames()
		return sample{cpu: 100 * d.Usage().CPU.Seconds(), framesOut: float64(sent), framesIn: float64(received)}
	}
	time.Sleep(calmDown)
	samples := make([]sample, len(cluster.Daemons))
	for i, d := range cluster.Daemons {
		samples[i] = totals(d)
	}
	start := time.Now()
	peak := make([]int, len(samples))
	for time.Since(start) < period {
		time.Sleep(time.Second)
		for i, d := range cluster.Daemons {
			peak[i] = max(peak[i], d.Usage().ResidentBytes)
		}
	}
	elapsed := time.Since(start).Seconds()
	for i, d := range cluster.Daemons {
		for m, total := range totals(d) {
			samples[i][m] = (total - samples[i][m]) / elapsed
		}
		samples[i][resident] = float64(peak[i]) / (1 << 20)
	}
	return samples
}

// idle uses default flags and a pool without a healthcheck field, so the implicit HTTPS check runs.
func idle(period time.Duration) func(lab.TB) []sample {
	return func(t lab.TB) []sample {
		l := lab.NewOn(t, lab.LargeSubnet)
		addrs, nodes := l.LAN.VIPs(250), l.AddNodes(3)
		for _, h := range nodes {
			h.ServeHTTPS(443)
		}
		cluster := l.NewCluster(nodes, lab.Config(lab.Pool{Name: "default", Addrs: addrs}))
		cluster.Start()
		lab.Eventually(t, l.Spread(addrs, nodes...))
		return cost(cluster, period)
	}
}

// crowd counts frames, then loses one node after another, each of which returns before the next goes.
func crowd(nodes, deaths int, period time.Duration) func(lab.TB) []sample {
	return func(t lab.TB) []sample {
		f := startFleet(t, nodes, 1000)
		samples := cost(f.cluster, period)
		order := rand.Perm(nodes)
		for i := range deaths {
			victim := f.cluster.Hosts[order[i%nodes]]
			result, _ := f.lose(victim)
			samples = append(samples, result)
			victim.PowerOff()
			victim.PowerOn()
			f.cluster.Start()
			f.settle()
		}
		return samples
	}
}

// grow takes three nodes from three addresses to many by an edit, then loses one node.
func grow(addresses int) func(lab.TB) sample {
	return func(t lab.TB) sample {
		f := startFleet(t, 3, 3)
		residentKiB := func() (total float64) {
			for _, d := range f.cluster.Daemons {
				total += float64(d.Usage().ResidentBytes) / 1024
			}
			return total / float64(len(f.cluster.Daemons))
		}
		before, added := residentKiB(), float64(addresses-len(f.addrs))
		f.addrs = f.lab.LAN.VIPs(addresses)
		config, watcher := lab.PoolConfig(f.addrs...), f.lab.Watch()
		start := time.Now()
		f.cluster.SetConfig(config)
		var placed time.Duration
		lab.Eventually(t, func() error {
			seen := map[netip.Addr]bool{}
			for _, e := range watcher.Events() {
				if seen[e.Addr] = true; len(seen) >= int(added) {
					placed = e.Time.Sub(start)
					return nil
				}
			}
			return errors.New("not all addresses are placed")
		})
		watcher.Close()
		lab.Eventually(t, f.lab.Spread(f.addrs, f.cluster.Hosts...))
		after := residentKiB() // before status is asked for, which costs memory of its own
		f.settle()

		result, orphans := f.lose(f.anyNode())
		result[placeEach] = 1000 * ms(placed) / added
		result[failoverEach] = 1000 * result[lastBack] / float64(orphans)
		result[memoryEach] = (after - before) / added
		result[resident] = after / 1024
		return result
	}
}
