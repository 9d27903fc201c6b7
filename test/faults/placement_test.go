package faults

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
)

const checkPort = 8080

// preferring is a checked address that node-1 holds, being preferred.
func preferring(t *testing.T, l *lab.Lab, rebalance bool, delay time.Duration) (*scene, map[*lab.Host]*lab.Server) {
	t.Helper()
	nodes, servers := l.AddNodes(3), map[*lab.Host]*lab.Server{}
	for _, h := range nodes {
		servers[h] = h.ServeHTTP(checkPort)
	}
	pool := lab.Pool{Name: "web", Addrs: l.LAN.VIPs(1), Fields: []string{
		lab.HTTPCheck(checkPort), "preferredNodes: [node-1]", fmt.Sprint("rebalance: ", rebalance),
	}}
	c := l.NewCluster(nodes, lab.Config(pool), "--rebalance-delay="+delay.String())
	c.Daemons[0].Start()
	lab.Eventually(t, l.HeldBy(pool.Addrs[0], nodes[0]))
	return watchOver(t, l, c, l.LAN, pool.Addrs[0]), servers
}

func checkFails(want bool) func(lab.Status) error {
	return func(s lab.Status) error {
		_, failing := s.Warning(daemon.WarningCheckFailing)
		return expect(failing == want, "warnings: %v", s.Warnings)
	}
}

func TestFlappingPreferredNodeIsHeldDown(t *testing.T) {
	t.Parallel()
	// Each fault returns once the node has noticed it, and its undo once the node is well again.
	for name, fault := range map[string]func(*scene, *lab.Server) (undo func()){
		"link": func(s *scene, _ *lab.Server) func() {
			s.holder.CutCarrier()
			s.daemon().WaitStatus(func(st lab.Status) error { return expect(!st.Address(s.addr).Eligible, "still eligible") })
			return func() {
				s.holder.RestoreCarrier()
				s.daemon().WaitStatus(isEligible(s.addr))
			}
		},
		"check": func(s *scene, server *lab.Server) func() {
			server.Respond(http.StatusInternalServerError)
			s.daemon().WaitStatus(checkFails(true))
			return func() {
				server.Respond(http.StatusOK)
				s.daemon().WaitStatus(checkFails(false))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
				const delay = 3 * time.Second
				s, servers := preferring(t, l, true, delay)
				// The last spell of health is longer than the delay, which the failures before it have lengthened.
				for _, well := range []time.Duration{delay / 3, delay / 3, delay * 3 / 2} {
					undo := fault(s, servers[s.holder])
					successor := s.takenOver()
					s.servedBy(successor)
					undo()
					lab.Consistently(t, well, s.HeldBy(s.addr, successor))
				}
				s.moves(1)
				s.stream.Reset()
				s.servedBy(s.holder)
				s.moves(2)
				lab.Must(t, s.stream.NothingLost())
			})
		})
	}
}

func TestHealthOutranksStickiness(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s, servers := preferring(t, l, false, time.Second)
		first := s.daemon()
		servers[first.Host].Respond(http.StatusInternalServerError)
		second := l.WaitHolder(s.addr, first.Host)
		servers[first.Host].Respond(http.StatusOK)
		first.WaitStatus(checkFails(false))
		lab.Consistently(t, quietTime, l.HeldBy(s.addr, second))

		servers[second].Hang()
		third := l.WaitHolder(s.addr, second)
		s.moves(2)

		// With nobody healthy it stays up, and where it is.
		for _, h := range append(s.cluster.Except(third), third) {
			servers[h].Refuse()
			s.cluster.On(h).WaitStatus(checkFails(true))
		}
		lab.Consistently(t, quietTime, l.HeldBy(s.addr, third))
		s.moves(2)
		lab.Must(t, s.stream.NothingLost())
	})
}

func TestRestartsBreakConnectionsOnlyWhenTheAddressMoves(t *testing.T) {
	t.Parallel()
	for _, rebalance := range []bool{true, false} {
		t.Run(fmt.Sprint("rebalance=", rebalance), func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
				s, _ := preferring(t, l, rebalance, time.Second)
				for _, h := range s.cluster.Hosts {
					h.ServeEcho()
				}
				conn, moves := s.client.DialEcho(s.addr), 0
				// moved requires that the connection broke, as it must, and that a new one works.
				moved := func() {
					t.Helper()
					lab.Must(t, expect(conn.Intact() != nil, "the connection survived a move"))
					conn, moves = s.client.DialEcho(s.addr), moves+1
				}
				for _, d := range s.cluster.Daemons {
					held := d.Host.Holds(s.addr)
					d.Stop()
					if held {
						moved()
					}
					d.Start()
					s.cluster.WaitSettled()
					if held && rebalance {
						s.servedBy(d.Host)
						moved()
					}
					lab.Consistently(t, quietTime, conn.Intact)
					s.moves(moves)
				}
				lab.Must(t, s.stream.NothingLost())
			})
		})
	}
}
