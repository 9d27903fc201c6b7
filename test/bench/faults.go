package main

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

const (
	// outlast is long enough for an address that nobody renews to expire and be taken over.
	outlast = vip.DefaultAddressLifetime + 3*time.Second
	// renewal is Holdfast's longest cycle, and checkCycle keepalived's.
	renewal    = vip.DefaultAddressLifetime / 3
	checkCycle = 5 * time.Second
)

func death(s *scene) sample {
	s.begin(s.beat())
	s.holder.Unplug()
	return s.finish()
}

func doubleDeath(s *scene) sample {
	standby := s.nodes[1]
	if s.cluster != nil {
		status := s.cluster.On(s.holder).WaitStatus(func(status lab.Status) error {
			if status.Address(s.addr).Successor == "" {
				return errors.New("no successor")
			}
			return nil
		})
		standby = s.lab.Host(status.Address(s.addr).Successor)
	}
	s.begin(s.beat())
	standby.Unplug()
	s.holder.Unplug()
	return s.finish()
}

func carrierLoss(s *scene) sample {
	s.begin(s.beat())
	s.holder.Legs[1].CutCarrier()
	return s.finish()
}

func deadLink(s *scene) sample {
	s.begin(time.Second)
	s.holder.Legs[1].Unplug()
	return s.finish()
}

func terminate(s *scene) sample {
	s.begin(s.beat())
	s.processes[s.holder].Stop()
	s.lab.WaitHolder(s.addr, s.holder)
	return s.finish()
}

func failCheck(fail func(*lab.Server)) func(*scene) sample {
	return func(s *scene) sample {
		s.begin(checkCycle)
		start := time.Now()
		fail(s.servers[s.holder])
		elapsed := s.until(start, nil, recovery)
		result := s.finish()
		result[movedAfter] = elapsed
		return result
	}
}

func failOneProbe(s *scene) sample {
	s.begin(time.Second)
	server := s.servers[s.holder]
	server.RespondOnce(http.StatusServiceUnavailable)
	before, _ := server.Requests()
	lab.Eventually(s.t, func() error {
		if now, _ := server.Requests(); now == before {
			return errors.New("no probe came")
		}
		return nil
	})
	time.Sleep(checkCycle)
	return s.finish()
}

func kill(s *scene) sample {
	s.begin(renewal)
	s.processes[s.holder].Kill()
	_ = lab.Poll(outlast, func() error { // if the copy stays, the sample shows it
		if s.holder.Holds(s.addr) {
			return errors.New("still there")
		}
		return nil
	})
	return s.finish()
}

func killAndRestart(s *scene) sample {
	s.begin(renewal)
	s.processes[s.holder].Kill()
	down := rand.N(5 * time.Second)
	time.Sleep(down)
	// As a container's restart would. Keepalived does not start while this file names a process.
	_ = os.Remove(filepath.Join(s.holder.Dir, "vrrp.pid"))
	s.processes[s.holder].Start()
	time.Sleep(outlast - down)
	return s.finish()
}

func freeze(s *scene) sample {
	s.begin(renewal)
	s.processes[s.holder].Signal(syscall.SIGSTOP)
	time.Sleep(5 * time.Second)
	s.processes[s.holder].Signal(syscall.SIGCONT)
	time.Sleep(outlast - 5*time.Second)
	return s.finish()
}

func firewall(direction lab.Direction) func(*scene) sample {
	return func(s *scene) sample {
		s.begin(time.Second)
		if s.cluster == nil {
			s.holder.Block(lab.Traffic{Protocol: "112", Direction: direction}) // VRRP
			time.Sleep(5 * time.Second)
			return s.finish()
		}
		s.holder.Block(lab.Traffic{Port: lab.GossipPort, Direction: direction})
		return s.finishWithWarning(vip.WarnPeerUnreachable, vip.WarnUDPBlocked, vip.WarnTCPBlocked)
	}
}

func wrongKey(s *scene) sample {
	stranger := s.cluster.On(s.cluster.Except(s.holder)[0])
	stranger.Stop()
	stranger.Args = append(stranger.Args, "--key-file", s.lab.NewKeyFile(), "--state-dir", stranger.StateDir+"-new")
	s.begin(time.Second)
	stranger.Start()
	return s.finishWithWarning(vip.WarnKeyMismatch)
}

func (s *scene) finishWithWarning(causes ...vip.WarningCode) sample {
	time.Sleep(outlast)
	err := lab.Poll(recovery, func() error {
		for _, d := range s.cluster.Daemons {
			for _, warning := range d.Status().Warnings {
				if slices.Contains(causes, warning.Code) {
					return nil
				}
			}
		}
		return errors.New("no such warning")
	})
	result := s.finish()
	result[unexplained] = oneIf(err != nil)
	return result
}

// isolate measures from the holder's return. In a long isolation the client joins for the last seconds.
func isolate(period time.Duration) func(*scene) sample {
	const lead = 2 * time.Second
	return func(s *scene) sample {
		if period > lead {
			s.holder.Unplug()
			time.Sleep(period - lead)
			s.stream = s.client.Stream(s.addr)
			time.Sleep(rand.N(time.Second))
		} else {
			s.begin(time.Second)
			s.holder.Unplug()
		}
		time.Sleep(lead)
		s.stream.Reset()
		s.holder.Plug()
		time.Sleep(4 * time.Second)
		result := s.finish()
		result[didNotYield] = oneIf(s.holder.Holds(s.addr))
		return result
	}
}

func deleteAddress(s *scene) sample {
	s.begin(time.Second)
	start := time.Now()
	s.holder.Legs[0].DeleteAddr(lab.Single(s.addr))
	elapsed := s.until(start, s.holder, 5*time.Second)
	time.Sleep(time.Second)
	result := s.finish()
	result[backAfter] = elapsed
	return result
}

// succeedKeepalived starts Holdfast beside a keepalived that has the address, and stops that.
func succeedKeepalived(t lab.TB) sample {
	l := lab.New(t)
	s := &scene{t: t, lab: l, addr: l.LAN.VIP(0), nodes: l.AddNodes(3), client: l.AddHost("client")}
	s.holder = s.nodes[rand.N(len(s.nodes))]
	keepalived := s.holder.StartKeepalived(lab.Keepalived{Addrs: l.LAN.VIPs(1), Priority: 210, Master: true})
	lab.Eventually(t, l.HeldBy(s.addr, s.holder))
	s.watcher, s.cluster = l.Watch(), l.NewCluster(s.nodes, lab.PoolConfig(s.addr))
	s.cluster.Start()
	s.cluster.WaitSettled()
	s.begin(time.Second)
	keepalived.Stop()
	return s.finish()
}

func endure(period time.Duration, lossPercent int) func(*scene) sample {
	return func(s *scene) sample {
		if lossPercent > 0 {
			s.lab.LAN.Lose(lossPercent)
		}
		time.Sleep(period)
		if err := lab.Poll(recovery, func() error { return s.lab.Spread(s.lab.LAN.VIPs(1), s.nodes...)() }); err != nil {
			s.t.Errorf("at the end: %v", err)
		}
		return observe(s.watcher)
	}
}

// saturate runs two busy loops for each core, at the daemons' priority, until the phase ends.
func saturate(period time.Duration) func(lab.TB) {
	return func(t lab.TB) {
		h := lab.New(t).AddHost("load")
		limit := strconv.Itoa(int((period + 3*time.Minute).Seconds()))
		for range 2 * runtime.NumCPU() {
			h.Start("timeout", limit, "sh", "-c", "while :; do :; done")
		}
	}
}
