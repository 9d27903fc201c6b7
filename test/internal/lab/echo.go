package lab

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"
)

const echoPort = 7

// ServeEcho sends back what it receives over TCP, on all of the host's addresses.
func (h *Host) ServeEcho() {
	h.lab.t.Helper()
	listener := h.Listen("tcp", fmt.Sprint(":", echoPort))
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // the client sees any failure
			}()
		}
	}()
}

// Echo is one TCP connection to a host that runs [Host.ServeEcho]. It is never opened again.
type Echo struct{ conn net.Conn }

// DialEcho opens a connection that works, and closes it when the test ends.
func (h *Host) DialEcho(addr netip.Addr) Echo {
	h.lab.t.Helper()
	var e Echo
	h.lab.must("connect", h.Do(func() (err error) {
		e.conn, err = net.DialTimeout("tcp", netip.AddrPortFrom(addr, echoPort).String(), Patience)
		return err
	}))
	h.lab.t.Cleanup(func() { e.conn.Close() })
	h.lab.must("use a new connection", e.Intact())
	return e
}

// Intact is a check: the connection still carries data.
func (e Echo) Intact() error {
	deadlineErr := e.conn.SetDeadline(time.Now().Add(Patience))
	_, writeErr := e.conn.Write([]byte{1})
	_, readErr := e.conn.Read(make([]byte, 1))
	return errors.Join(deadlineErr, writeErr, readErr)
}
