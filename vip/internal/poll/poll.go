// Package poll lets one goroutine wait for several sockets and a deadline.
//
// The goroutine that decides thus reads the sockets itself, so no answer can sit unseen
// in another goroutine's hands. The deadline is a timerfd, because Go's own timers
// round up to a millisecond, which is most of a probe round at a 10 ms heartbeat.
package poll

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Poller waits on descriptors. Only Interrupt may be called from other goroutines.
type Poller struct {
	epoll, timer, bell int
	// file parks the goroutine in Go's own poller, where waiting holds no thread.
	file   *os.File
	conn   syscall.RawConn
	events [8]unix.EpollEvent
	ready  []unix.EpollEvent
}

// Open watches fds for reading. They stay the caller's to close.
func Open(fds ...int) (*Poller, error) {
	p := &Poller{}
	var errs [3]error
	p.epoll, errs[0] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	p.timer, errs[1] = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	p.bell, errs[2] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	err := errors.Join(append(errs[:], unix.SetNonblock(p.epoll, true))...)
	p.file = os.NewFile(uintptr(p.epoll), "epoll")
	for _, fd := range append(fds, p.timer, p.bell) {
		if err == nil {
			err = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
		}
	}
	if err == nil {
		p.conn, err = p.file.SyscallConn()
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("set up polling: %w", err)
	}
	return p, nil
}

// Wait returns when a descriptor is readable, Interrupt is called, or the time has passed.
func (p *Poller) Wait(d time.Duration) error {
	// Setting the timer also clears its last expiry. Zero would disarm it.
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(min(max(d, 1), time.Hour)))}
	if err := setTimer(p.timer, &spec); err != nil {
		return fmt.Errorf("set timer: %w", err)
	}
	if err := p.conn.Read(func(uintptr) bool { return p.Look() }); err != nil {
		return fmt.Errorf("wait for sockets: %w", err)
	}
	return nil
}

// Look finds out what is readable, without waiting, and reports whether anything is.
func (p *Poller) Look() bool {
	n, err := readyEvents(p.epoll, p.events[:])
	for errors.Is(err, unix.EINTR) {
		n, err = readyEvents(p.epoll, p.events[:])
	}
	p.ready = p.events[:n]
	if p.Readable(p.bell) {
		var count [8]byte
		_, _ = unix.Read(p.bell, count[:]) // Fails only if it is already clear.
	}
	return n > 0
}

// Readable reports what the last Wait or Look found.
func (p *Poller) Readable(fd int) bool {
	for _, e := range p.ready {
		if int(e.Fd) == fd {
			return true
		}
	}
	return false
}

// Interrupt ends the current or the next Wait.
func (p *Poller) Interrupt() {
	_, _ = unix.Write(p.bell, binary.NativeEndian.AppendUint64(nil, 1)) // Fails only if it is already ringing.
}

// Close frees the Poller's own descriptors.
func (p *Poller) Close() {
	_ = p.file.Close()
	_ = unix.Close(p.timer)
	_ = unix.Close(p.bell)
}
