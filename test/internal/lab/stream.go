package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	firstStreamPort = 20000
	// lateAfter separates a datagram that was delivered from one that waited, as for an ARP answer.
	lateAfter = 20 * time.Millisecond
	// collectEvery is few enough datagrams to fit in the smallest socket buffer.
	collectEvery = 32
)

// Stream sends numbered datagrams to an address, and sees which of them reach any host.
//
// The thread that sends also empties the receiving sockets, and arrivals carry the kernel's time.
// So a stall of this process loses nothing; it shows as [Report.Stall] instead.
type Stream struct {
	client   *Host
	target   netip.AddrPort
	interval time.Duration
	closed   sync.Once

	mu        sync.Mutex
	sender    int
	poller    int
	sinks     map[int32]*Host // by descriptor
	datagrams []datagram
	first     int // where the report begins
	receiver  *Host
	ticks     int
}

// datagram holds Unix nanoseconds, the clock of kernel timestamps. Arrived is zero until it has.
type datagram struct{ sent, arrived int64 }

func (d datagram) onTime() bool { return d.arrived != 0 && d.arrived-d.sent < int64(lateAfter) }

// Report is what a client saw.
type Report struct {
	Sent, Lost int
	// Outage is the longest gap around datagrams that were lost or held up; zero if none was.
	Outage time.Duration
	// Stall is the longest pause in sending. An outage can hide in it, or be overstated by it.
	Stall time.Duration
}

func (r Report) String() string {
	return fmt.Sprintf("%d of %d datagrams lost, outage %s, longest pause in sending %s", r.Lost, r.Sent, r.Outage, r.Stall)
}

// Stream sends a datagram to addr every millisecond until the test ends.
// It returns once they arrive, and reports from then on.
func (h *Host) Stream(addr netip.Addr) *Stream {
	h.lab.t.Helper()
	return h.StreamEvery(addr, time.Millisecond)
}

// StreamEvery is [Host.Stream] with a longer interval, in whole milliseconds.
func (h *Host) StreamEvery(addr netip.Addr, interval time.Duration) *Stream {
	l := h.lab
	l.t.Helper()
	s := &Stream{
		client: h, interval: max(interval, time.Millisecond), sinks: map[int32]*Host{},
		target: netip.AddrPortFrom(addr, uint16(firstStreamPort+l.next())),
	}
	l.must("open a stream", h.Do(func() (err error) {
		if s.poller, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
			return err
		}
		s.sender, err = s.socket()
		return err
	}))
	l.t.Cleanup(s.Close)
	for _, host := range l.Hosts() {
		s.addSink(host)
	}
	l.mu.Lock()
	l.streams = append(l.streams, s)
	l.mu.Unlock()
	pacer.add(s)
	s.WaitFlowing()
	s.Reset()
	return s
}

func (s *Stream) socket() (int, error) {
	family := unix.AF_INET
	if s.target.Addr().Is6() {
		family = unix.AF_INET6
	}
	return unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

// sockaddr is the stream's port at addr; the zero address means any.
func (s *Stream) sockaddr(addr netip.Addr) unix.Sockaddr {
	if s.target.Addr().Is6() {
		return &unix.SockaddrInet6{Addr: addr.As16(), Port: int(s.target.Port())}
	}
	v4 := &unix.SockaddrInet4{Port: int(s.target.Port())}
	copy(v4.Addr[:], addr.AsSlice())
	return v4
}

func (s *Stream) addSink(h *Host) {
	h.lab.t.Helper()
	h.lab.must("open a stream's sink", h.Do(func() error {
		fd, err := s.socket()
		if err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sinks[int32(fd)] = h
		return errors.Join(
			growReceiveBuffer(fd),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS_NEW, 1),
			unix.Bind(fd, s.sockaddr(netip.Addr{})),
			unix.EpollCtl(s.poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}),
		)
	}))
}

// Close stops the stream before the test ends.
func (s *Stream) Close() { s.closed.Do(s.close) }

func (s *Stream) close() {
	l := s.client.lab
	l.mu.Lock()
	l.streams = slices.DeleteFunc(l.streams, func(other *Stream) bool { return other == s })
	l.mu.Unlock()
	pacer.remove(s)
	unix.Close(s.sender)
	unix.Close(s.poller)
	for fd := range s.sinks {
		unix.Close(int(fd))
	}
}

func (s *Stream) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ticks++; s.ticks%int(s.interval/time.Millisecond) != 0 {
		return
	}
	payload := binary.BigEndian.AppendUint64(nil, uint64(len(s.datagrams)))
	// A datagram that cannot be sent is lost like any other.
	_ = unix.Sendto(s.sender, payload, 0, s.sockaddr(s.target.Addr()))
	// Timed after sending, so that a stall in between cannot make it look held up.
	s.datagrams = append(s.datagrams, datagram{sent: time.Now().UnixNano()})
	if len(s.datagrams)%collectEvery == 0 {
		s.collect()
	}
}

func (s *Stream) collect() {
	ready := make([]unix.EpollEvent, len(s.sinks))
	count, _ := unix.EpollWait(s.poller, ready, 0) // what an interruption leaves is collected next time
	payload, control := make([]byte, 8), make([]byte, 64)
	var newest uint64
	for _, event := range ready[:max(count, 0)] {
		for {
			n, controlLen, _, _, err := unix.Recvmsg(int(event.Fd), payload, control, 0)
			if err != nil {
				break
			}
			number := binary.BigEndian.Uint64(payload)
			if n != len(payload) || number >= uint64(len(s.datagrams)) || s.datagrams[number].arrived != 0 {
				continue
			}
			s.datagrams[number].arrived = kernelTime(control[:controlLen]).UnixNano()
			if number >= newest {
				newest, s.receiver = number, s.sinks[event.Fd]
			}
		}
	}
}

// kernelTime reads the control message of SO_TIMESTAMPNS_NEW.
func kernelTime(control []byte) time.Time {
	if len(control) < unix.CmsgLen(16) {
		return time.Now()
	}
	data := control[unix.CmsgLen(0):]
	return time.Unix(int64(binary.NativeEndian.Uint64(data)), int64(binary.NativeEndian.Uint64(data[8:])))
}

// Receiver returns the host that got the latest datagram to arrive.
func (s *Stream) Receiver() *Host {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collect()
	return s.receiver
}

// Reset makes later reports begin now.
func (s *Stream) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.first = len(s.datagrams)
}

// Flowing waits for ten datagrams in a row, sent after the call, to arrive.
func (s *Stream) Flowing(limit time.Duration) error {
	const streak = 10
	s.mu.Lock()
	next, inRow := len(s.datagrams), 0
	s.mu.Unlock()
	return Poll(limit, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.collect()
		for ; next < len(s.datagrams); next++ {
			if inRow++; !s.datagrams[next].onTime() {
				inRow = 0
			}
			if inRow == streak {
				return nil
			}
		}
		return fmt.Errorf("datagrams from %s do not reach %s", s.client, s.target.Addr())
	})
}

// WaitFlowing ends the test unless datagrams sent from now on come to arrive.
func (s *Stream) WaitFlowing() {
	s.client.lab.t.Helper()
	if err := s.Flowing(Patience); err != nil {
		s.client.lab.t.Fatalf("still after %s: %v", Patience, err)
	}
}

// Report covers the datagrams sent until the call. An outage that has not ended counts as far as it has come.
func (s *Stream) Report() Report {
	s.mu.Lock()
	end := len(s.datagrams)
	s.mu.Unlock()
	time.Sleep(lateAfter) // for those in flight
	s.mu.Lock()
	s.collect()
	datagrams := slices.Clone(s.datagrams[s.first-1 : end])
	s.mu.Unlock()
	return summarize(datagrams)
}

// summarize takes the first datagram only as the start of time.
func summarize(datagrams []datagram) Report {
	var r Report
	good := 0
	for i := 1; i < len(datagrams); i++ {
		d := datagrams[i]
		r.Sent++
		r.Stall = max(r.Stall, time.Duration(d.sent-datagrams[i-1].sent))
		if d.arrived == 0 {
			r.Lost++
		}
		if !d.onTime() || good < i-1 {
			r.Outage = max(r.Outage, time.Duration(d.sent-datagrams[good].sent))
		}
		if d.onTime() {
			good = i
		}
	}
	return r
}

// NothingLost is a check: every datagram has arrived.
func (s *Stream) NothingLost() error {
	if r := s.Report(); r.Lost > 0 {
		return fmt.Errorf("%s to %s: %s", s.client, s.target.Addr(), r)
	}
	return nil
}

// pacer drives all streams from one thread, since waking up costs more than sending.
var pacer metronome

type metronome struct {
	mu      sync.Mutex
	streams []*Stream
	running bool
}

func (m *metronome) add(s *Stream) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.streams = append(m.streams, s)
	if !m.running {
		m.running = true
		go m.run()
	}
}

func (m *metronome) remove(s *Stream) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.streams = slices.DeleteFunc(m.streams, func(other *Stream) bool { return other == s })
}

// run sleeps in the kernel, because Go's timers are no finer than the interval.
func (m *metronome) run() {
	runtime.LockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), -20) // only root may
	for start := time.Now(); m.tick(); {
		pause := unix.NsecToTimespec(int64(time.Millisecond - time.Since(start)%time.Millisecond))
		for errors.Is(unix.Nanosleep(&pause, &pause), unix.EINTR) {
			continue
		}
	}
}

func (m *metronome) tick() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.streams {
		s.tick()
	}
	m.running = len(m.streams) > 0
	return m.running
}
