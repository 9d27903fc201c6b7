package sim

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

// socketSize is how many frames and messages wait for a paused daemon before more are lost.
const socketSize = 200

// node is a machine: a kernel, a store, and a daemon that may or may not run.
type node struct {
	world *world
	index int
	name  string
	addr  netip.AddrPort
	mac   election.MAC
	kernel
	port
	// lateness is how long after their lifetimes its kernel expires addresses, of IPv4 and of IPv6.
	lateness, lateness6 time.Duration

	// config is the last that reached this node. It and memory are its store.
	config config
	memory election.Memory
	fit    election.Fit
	health election.Health

	machine *election.Machine
	// epoch is when its clock read zero. Nodes' clocks have nothing in common.
	epoch     time.Duration
	paused    int
	leaving   bool
	inbox     []func(*election.Machine, election.Time)
	hostStale bool
	confStale bool
	wakeAt    time.Duration
	// restless counts the ticks in a row that asked for another at once.
	restless int
	// These record, for the checks, when it last offered an address, had it deleted, and took it.
	offers   map[offer]time.Duration
	robbedAt map[netip.Addr]time.Duration
	tookAt   map[netip.Addr]time.Duration
	// chosenFor has the addresses that an operator moved here, and that nothing since may have freed.
	chosenFor map[netip.Addr]bool
}

func newNode(w *world, index int, mac election.MAC) *node {
	return &node{
		world: w, index: index, name: nodeName(index), addr: netip.AddrPortFrom(hostAddr(11+index), 7948), mac: mac,
		config: w.config, fit: election.Eligible, health: election.Healthy,
		offers: map[offer]time.Duration{}, robbedAt: map[netip.Addr]time.Duration{}, tookAt: map[netip.Addr]time.Duration{},
		lateness: w.between(-20*time.Millisecond, time.Second), lateness6: w.between(-20*time.Millisecond, time.Second),
		chosenFor: map[netip.Addr]bool{},
	}
}

func nodeName(index int) string { return fmt.Sprintf("n%02d", index) }

func (n *node) clock() election.Time { return n.world.now - n.epoch }

// working reports whether the daemon can act.
func (n *node) working() bool { return n.machine != nil && n.paused == 0 }

func (n *node) start() {
	if n.machine != nil || n.off {
		return
	}
	w := n.world
	w.logf("%s (%s) starts", n.name, n.mac)
	n.epoch, n.leaving, n.inbox = w.now-w.between(time.Millisecond, time.Hour), false, nil
	n.machine = election.New(n.clock(), election.Identity{Name: n.name, Addr: n.addr, Boot: w.rand.Uint64()>>1 + 1}, w.settings, n.memory)
	var seeds []netip.AddrPort
	for _, peer := range w.nodes {
		seeds = append(seeds, peer.addr)
	}
	n.machine.SetSeeds(n.clock(), seeds)
	n.hostStale, n.confStale, n.wakeAt = true, true, -1
	n.wake(0)
}

// kill ends the daemon and leaves the kernel as it is.
func (n *node) kill() {
	if n.machine == nil {
		return
	}
	n.memory, n.machine = n.machine.Memory(), nil
	clear(n.chosenFor)
	// memberlist notices some seconds later.
	for _, peer := range n.world.nodes {
		n.world.after(n.world.between(5*time.Second, 10*time.Second), func() {
			peer.post(func(m *election.Machine, now election.Time) { m.Doubt(now, n.name) })
		})
	}
}

func (n *node) terminate() {
	if n.machine != nil {
		n.leaving = true
		n.inbox = append(n.inbox, func(m *election.Machine, now election.Time) { m.Leave(now, false) })
		n.wake(0)
	}
}

func (n *node) powerOff() {
	n.kill()
	n.off, n.copies = true, nil
}

func (n *node) post(input func(*election.Machine, election.Time)) {
	if n.machine != nil && (n.paused == 0 || len(n.inbox) < socketSize) {
		n.inbox = append(n.inbox, input)
		n.wake(50 * time.Microsecond)
	}
}

// move repeats an operator's request as the daemon does, for a second at most. The result holds the last answer.
func (n *node) move(addr netip.Addr, to string) *election.MoveOutcome {
	w, outcome := n.world, new(election.MoveOutcome)
	w.logf("OPERATOR: on %s, move %s to %q", n.name, addr, to)
	w.checks.moved, w.checks.undone = true, w.checks.undone || to == ""
	for i := range 20 {
		w.after(time.Duration(i)*50*time.Millisecond, func() {
			if *outcome == election.MoveUnderWay {
				n.post(func(m *election.Machine, now election.Time) { *outcome, _ = m.Move(now, addr, to) })
			}
		})
	}
	return outcome
}

func (n *node) hostChanged() {
	clear(n.chosenFor)
	n.hostStale = true
	n.wake(time.Millisecond)
}

func (n *node) standingChanged() {
	clear(n.chosenFor)
	n.confStale = true
	n.wake(0)
}

func (n *node) learn(c config) {
	if c.generation > n.config.generation {
		n.world.logf("%s learns of config %d", n.name, c.generation)
		n.config = c
		n.standingChanged()
	}
}

func (n *node) wake(d time.Duration) {
	w := n.world
	at := w.now + d
	if !n.working() || n.wakeAt >= w.now && n.wakeAt <= at {
		return
	}
	n.wakeAt = at
	w.after(d, func() {
		if n.wakeAt == at {
			n.wakeAt = -1
			n.step()
		}
	})
}

func (n *node) electionConfig() election.Config {
	generation := n.config.generation
	c := election.Config{Version: election.Version{UID: "main", Generation: generation}, Document: strconv.AppendInt(nil, generation, 10)}
	for i, p := range n.config.pools {
		fit, health := n.standing(i)
		c.Pools = append(c.Pools, election.Pool{
			Name: p.name, Addresses: p.addrs, Fit: fit, Health: health,
			Bundles: p.bundles(), Interface: p.device, Preferred: p.preferred, Sticky: p.sticky, HealthRequired: p.required,
		})
	}
	return c
}

// standing varies in the first pool only, so that the others show what is moved without need.
func (n *node) standing(pool int) (election.Fit, election.Health) {
	if pool == 0 {
		return n.fit, n.health
	}
	return election.Eligible, election.Healthy
}

// step is one turn of the daemon's loop.
func (n *node) step() {
	if !n.working() {
		return
	}
	w, m, now := n.world, n.machine, n.clock()
	if n.hostStale {
		m.SetHost(now, n.readHost())
	}
	if n.confStale {
		m.Configure(now, n.electionConfig())
	}
	n.hostStale, n.confStale = false, false
	for _, input := range n.inbox {
		input(m, now)
	}
	n.inbox = n.inbox[:0]

	actions := m.Tick(now)
	for _, f := range actions.Frames {
		w.transmit(n, f)
	}
	for _, b := range actions.Remove {
		n.remove(b.Addr)
	}
	for _, b := range actions.Add {
		if err := n.add(b); err != nil || b.Addr.Is4() {
			m.Applied(now, b.Addr, err)
		} else {
			n.finishLater(n.find(b.Addr))
		}
	}
	for _, s := range actions.Sends {
		w.send(n, s)
	}
	for _, b := range actions.Renew {
		if now >= b.Deadline {
			m.Applied(now, b.Addr, election.ErrLapsed)
		} else {
			n.renew(b)
		}
	}
	for _, d := range actions.Decisions {
		w.decided(n, d)
	}
	if d := actions.NewerConfig; d != nil {
		i := slices.IndexFunc(w.checks.configs, func(c config) bool { return strconv.FormatInt(c.generation, 10) == string(d.Text) })
		n.learn(w.checks.configs[i])
	}
	if n.restless++; actions.Wake > now {
		n.restless = 0
	} else if n.restless > 200 {
		w.failf("%s's daemon spins", n.name)
	}
	switch {
	case actions.Done:
		w.logf("%s exits", n.name)
		n.kill()
	case len(actions.Add) > 0:
		n.wake(20 * time.Microsecond)
	default:
		n.wake(max(actions.Wake-now, 20*time.Microsecond))
	}
}

// finishLater is the kernel routing an IPv6 address in the background, at times slowly.
func (n *node) finishLater(a *address) {
	w, adder := n.world, n.machine
	delay := w.between(20*time.Microsecond, 200*time.Microsecond)
	if n.slowKernel {
		delay = w.between(0, 300*time.Millisecond)
	}
	w.after(delay, func() {
		if n.machine == adder {
			n.inbox = append(n.inbox, func(m *election.Machine, now election.Time) {
				if !a.removed {
					m.Applied(now, a.addr, nil)
				}
			})
			n.wake(0)
		}
	})
}

// described prints a decision only if the timeline is read.
type described election.Decision

func (d described) String() string {
	text := string(d.Verb)
	if d.Addr.IsValid() {
		text += " " + d.Addr.String()
	}
	for _, field := range [][2]string{{"reason", string(d.Reason)}, {"from", d.From}, {"to", d.To}, {"peer", d.Peer}} {
		if field[1] != "" {
			text += " " + field[0] + "=" + field[1]
		}
	}
	return text
}
