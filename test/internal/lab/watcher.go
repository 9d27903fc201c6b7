package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Watcher records what the kernels do with addresses. One socket hears all hosts, so the order of
// events is the kernel's own, however late they are read; their times are those of reading.
type Watcher struct {
	lab    *Lab
	only   map[netip.Addr]bool
	fd     int
	socket *os.File // owns fd

	// Guarded by the lab's lock.
	buffer    []byte
	copies    map[netip.Addr][]addrCopy
	last      map[netip.Addr]*Host
	open      map[netip.Addr]int // index in overlaps
	events    []Event
	moves     []Move
	overlaps  []Overlap
	tentative []Event
	err       error
}

// Event is an address that appeared on a host or left it. Renewals are not events.
type Event struct {
	Time  time.Time
	Addr  netip.Addr
	Host  *Host
	Added bool
}

// Move is an address that appeared on another host than the last to add it.
type Move struct {
	Time     time.Time
	Addr     netip.Addr
	From, To *Host
}

// Overlap is a time in which hosts on the same switch held the same address.
type Overlap struct {
	Addr netip.Addr
	// Hosts includes those that joined in later.
	Hosts []*Host
	Start time.Time
	// End is zero while the overlap lasts.
	End time.Time
}

const clock = "15:04:05.000"

func (e Event) String() string {
	verb := "left"
	if e.Added {
		verb = "appeared on"
	}
	return fmt.Sprintf("%s %s %s %s", e.Time.Format(clock), e.Addr, verb, e.Host)
}

func (m Move) String() string {
	return fmt.Sprintf("%s %s moved from %s to %s", m.Time.Format(clock), m.Addr, m.From, m.To)
}

func (o Overlap) String() string {
	return fmt.Sprintf("%s %s was on %v for %s", o.Start.Format(clock), o.Addr, o.Hosts, o.Duration())
}

// Duration is how long the overlap lasted, or has so far.
func (o Overlap) Duration() time.Duration {
	if o.End.IsZero() {
		return time.Since(o.Start)
	}
	return o.End.Sub(o.Start)
}

// Watch records from now on, for the given addresses or else for all. A failed test shows the events.
func (l *Lab) Watch(addrs ...netip.Addr) *Watcher {
	l.t.Helper()
	w := &Watcher{
		lab: l, buffer: make([]byte, 8192),
		only: map[netip.Addr]bool{}, copies: map[netip.Addr][]addrCopy{},
		last: map[netip.Addr]*Host{}, open: map[netip.Addr]int{},
	}
	for _, addr := range addrs {
		w.only[addr] = true
	}
	l.must("subscribe to address events", l.fabric.do(w.subscribe))
	w.socket = os.NewFile(uintptr(w.fd), "netlink")
	l.t.Cleanup(func() {
		w.Close()
		if l.t.Failed() {
			l.t.Logf("last address events:%s", lines(w.events[max(0, len(w.events)-40):]))
		}
	})
	for _, h := range l.Hosts() {
		for _, c := range h.copies() {
			w.apply(c, true)
		}
	}
	w.events, w.moves = nil, nil

	l.mu.Lock()
	l.watchers = append(l.watchers, w)
	l.mu.Unlock()
	conn, err := w.socket.SyscallConn()
	l.must("watch addresses", err)
	go func() {
		_ = conn.Read(func(uintptr) bool { // until the socket is closed
			l.mu.Lock()
			defer l.mu.Unlock()
			w.drain()
			return false
		})
	}()
	return w
}

// Close stops the watcher before the test ends. It cannot be asked anything afterwards.
func (w *Watcher) Close() {
	w.lab.mu.Lock()
	w.lab.watchers = slices.DeleteFunc(w.lab.watchers, func(other *Watcher) bool { return other == w })
	w.lab.mu.Unlock()
	w.socket.Close()
}

func lines[T any](items []T) string {
	var text []byte
	for _, item := range items {
		text = fmt.Appendf(text, "\n%v", item)
	}
	return string(text)
}

func (w *Watcher) subscribe() (err error) {
	w.fd, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	return errors.Join(
		growReceiveBuffer(w.fd),
		unix.SetsockoptInt(w.fd, unix.SOL_NETLINK, unix.NETLINK_LISTEN_ALL_NSID, 1),
		unix.Bind(w.fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR}),
	)
}

func (w *Watcher) drain() {
	control := make([]byte, 64)
	for {
		n, controlLen, _, _, err := unix.Recvmsg(w.fd, w.buffer, control, 0)
		if err != nil {
			if !errors.Is(err, unix.EAGAIN) {
				w.err = err
			}
			return
		}
		if controlLen < unix.CmsgLen(4) {
			continue // from the fabric's own namespace
		}
		nsid := int(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):]))
		if i := slices.IndexFunc(w.lab.hosts, func(h *Host) bool { return h.nsid == nsid }); i >= 0 {
			w.err = errors.Join(w.err, w.parse(w.lab.hosts[i], w.buffer[:n]))
		}
	}
}

func (w *Watcher) parse(h *Host, datagram []byte) error {
	messages, err := syscall.ParseNetlinkMessage(datagram)
	if err != nil {
		return err
	}
	for _, m := range messages {
		attrs, err := syscall.ParseNetlinkRouteAttr(&m)
		if err != nil {
			return err
		}
		header := nl.DeserializeIfAddrmsg(m.Data)
		for _, attr := range attrs {
			if attr.Attr.Type != unix.IFA_ADDRESS {
				continue
			}
			addr, _ := netip.AddrFromSlice(attr.Value)
			if c, ok := h.copyOn(int(header.Index), netip.PrefixFrom(addr, int(header.Prefixlen))); ok {
				added := m.Header.Type == unix.RTM_NEWADDR
				if addr.Is6() {
					w.apply(c, true) // a worker reports an IPv6 add, unless the removal comes first
				}
				w.apply(c, added)
				if added && header.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) != 0 && w.watches(addr) {
					w.tentative = append(w.tentative, Event{time.Now(), addr, h, true})
				}
			}
		}
	}
	return nil
}

func (w *Watcher) watches(addr netip.Addr) bool { return len(w.only) == 0 || w.only[addr] }

func (w *Watcher) apply(c addrCopy, added bool) {
	addr, host, now := c.prefix.Addr(), c.leg.Host, time.Now()
	if !w.watches(addr) || added == slices.Contains(w.copies[addr], c) {
		return
	}
	w.events = append(w.events, Event{now, addr, host, added})
	if added {
		w.copies[addr] = append(w.copies[addr], c)
		if last := w.last[addr]; last != nil && last != host {
			w.moves = append(w.moves, Move{now, addr, last, host})
		}
		w.last[addr] = host
	} else {
		w.copies[addr] = slices.DeleteFunc(w.copies[addr], func(other addrCopy) bool { return other == c })
		if rest := w.copies[addr]; len(rest) > 0 {
			w.last[addr] = rest[len(rest)-1].leg.Host
		}
	}
	w.review(addr)
}

func (w *Watcher) reviewAll() {
	for addr := range w.copies {
		w.review(addr)
	}
}

// review opens or closes the address's overlap.
func (w *Watcher) review(addr netip.Addr) {
	var rivals []*Host
	for _, c := range w.copies[addr] {
		hears := func(o addrCopy) bool {
			return o.leg.Host != c.leg.Host && o.leg.bridge == c.leg.bridge && o.leg.connected() && c.leg.connected()
		}
		if slices.ContainsFunc(w.copies[addr], hears) {
			rivals = append(rivals, c.leg.Host)
		}
	}
	switch i, open := w.open[addr]; {
	case len(rivals) > 0 && !open:
		w.open[addr] = len(w.overlaps)
		w.overlaps = append(w.overlaps, Overlap{Addr: addr, Hosts: rivals, Start: time.Now()})
	case len(rivals) > 0:
		hosts := w.overlaps[i].Hosts
		w.overlaps[i].Hosts = slices.Concat(hosts, slices.DeleteFunc(rivals, func(h *Host) bool { return slices.Contains(hosts, h) }))
	case open:
		w.overlaps[i].End = time.Now()
		delete(w.open, addr)
	}
}

// snapshot copies one of the records, once all that has happened is in it.
func snapshot[T any](w *Watcher, record *[]T) []T {
	w.lab.t.Helper()
	w.lab.mu.Lock()
	w.drain()
	items, err := slices.Clone(*record), w.err
	w.lab.mu.Unlock()
	w.lab.must("address events were missed", err)
	return items
}

// Events returns every addition and removal so far.
func (w *Watcher) Events() []Event { return snapshot(w, &w.events) }

// Moves returns every change of holder so far. A first claim is not a move.
func (w *Watcher) Moves() []Move { return snapshot(w, &w.moves) }

// Overlaps returns every interval with two holders on one switch, planned handovers included.
func (w *Watcher) Overlaps() []Overlap { return snapshot(w, &w.overlaps) }

// LongestOverlap returns zero only if there never were two holders.
func (w *Watcher) LongestOverlap() time.Duration {
	var longest time.Duration
	for _, o := range w.Overlaps() {
		longest = max(longest, o.Duration(), 1)
	}
	return longest
}

// Unchanged is a check: no address has appeared or left.
func (w *Watcher) Unchanged() error {
	if events := w.Events(); len(events) > 0 {
		return fmt.Errorf("%d address events, want none; the first: %s", len(events), events[0])
	}
	return nil
}

// NeverTentative is a check: no IPv6 address has waited for duplicate detection, or failed it.
func (w *Watcher) NeverTentative() error {
	if events := snapshot(w, &w.tentative); len(events) > 0 {
		return fmt.Errorf("%s, and was tentative", events[0])
	}
	return nil
}

// NeverTwo is a check: no address has had two holders on one switch.
func (w *Watcher) NeverTwo() error {
	if overlaps := w.Overlaps(); len(overlaps) > 0 {
		return fmt.Errorf("two holders %d times, want never; the first: %s", len(overlaps), overlaps[0])
	}
	return nil
}
