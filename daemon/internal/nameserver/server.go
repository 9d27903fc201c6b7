// Package nameserver answers DNS queries for Holdfast's own zones, and never recurses.
package nameserver

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"

	"holdfast.dev/holdfast/controller/zone"
)

const (
	// maxConnections keeps clients from using up the descriptors that the addresses need.
	maxConnections = 256
	stopWait       = 100 * time.Millisecond
)

// Server has no zones at first. It is safe for concurrent use.
type Server struct {
	log   *slog.Logger
	zones atomic.Pointer[[]authority]
}

// New starts nothing.
func New(log *slog.Logger) *Server {
	s := &Server{log: log}
	s.SetZones(nil)
	return s
}

// SetZones replaces all zones.
func (s *Server) SetZones(zones []zone.Zone) {
	var all []authority
	for _, z := range zones {
		all = append(all, newAuthority(z))
	}
	s.zones.Store(&all)
}

// ServeDNS answers one query. Anybody can send one, so none may end the process.
func (s *Server) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("a DNS query caused a panic", "error", cause)
		}
	}()
	_, datagram := w.LocalAddr().(*net.UDPAddr)
	_ = w.WriteMsg(answer(*s.zones.Load(), query, datagram)) // the client will ask again
}

// Listen serves UDP and TCP at an address. Both ports are free again when stop returns.
func (s *Server) Listen(ctx context.Context, address string) (stop func(), err error) {
	var config net.ListenConfig
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	packets, err := config.ListenPacket(ctx, "udp", address)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	stopUDP := s.serve(&dns.Server{PacketConn: packets, UDPSize: maxDatagram})
	stopTCP := s.serve(&dns.Server{Listener: netutil.LimitListener(listener, maxConnections)})
	return func() {
		stopUDP()
		stopTCP()
		_, _ = packets.Close(), listener.Close() // in case a server had failed
	}, nil
}

// serve returns once the server runs, since one that has not started cannot be stopped.
func (s *Server) serve(server *dns.Server) (stop func()) {
	started, ended := make(chan struct{}), make(chan struct{})
	server.Handler, server.NotifyStartedFunc = s, sync.OnceFunc(func() { close(started) })
	go func() {
		defer close(ended)
		defer server.NotifyStartedFunc()
		if err := server.ActivateAndServe(); err != nil {
			s.log.Error("the DNS server stopped", "error", err)
		}
	}()
	<-started
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), stopWait)
		defer cancel()
		_ = server.ShutdownContext(ctx) // a slow client loses its answer
		if server.PacketConn != nil {
			<-ended // the server closes this socket too, and only the first Close waits until the port is free
		}
	}
}
