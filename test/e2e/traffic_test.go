package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
)

// traffic is a datagram stream to each address, and a record of what the kernels do meanwhile.
type traffic struct {
	*lab.Watcher
	site    *site
	streams map[netip.Addr]*lab.Stream
}

func (s *site) startTraffic(addrs []netip.Addr) *traffic {
	s.Helper()
	t := &traffic{Watcher: s.lab.Watch(addrs...), site: s, streams: map[netip.Addr]*lab.Stream{}}
	s.Cleanup(t.Close)
	for _, addr := range addrs {
		t.streams[addr] = s.client.Stream(addr)
		s.Cleanup(t.streams[addr].Close)
	}
	return t
}

func (t *traffic) wantNoLoss() {
	t.site.Helper()
	sent := 0
	for addr, stream := range t.streams {
		stream.WaitFlowing()
		if err := stream.NothingLost(); err != nil {
			t.site.Errorf("%s: %v; the kernels did %v", addr, err, t.Events())
		}
		sent += stream.Report().Sent
	}
	t.site.Logf("%d datagrams sent, %d moves", sent, len(t.Moves()))
}

func (t *traffic) wantUndisturbed() {
	t.site.Helper()
	t.wantNoLoss()
	t.site.must(t.Unchanged())
}

const (
	// hostPort is served on each node's network, as an ingress controller would be.
	hostPort = 7000
	// servicePort leads through kube-proxy to a pod on any node.
	servicePort = 7001
)

const echoManifest = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: echo-host}
spec:
  selector: {matchLabels: {app: echo-host}}
  template:
    metadata: {labels: {app: echo-host}}
    spec:
      hostNetwork: true
      containers: [{name: echo, image: %[1]q, args: [echo, "%[2]d"]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: echo}
spec:
  selector: {matchLabels: {app: echo}}
  template:
    metadata: {labels: {app: echo}}
    spec:
      containers: [{name: echo, image: %[1]q, args: [echo, "%[3]d"]}]
---
apiVersion: v1
kind: Service
metadata: {name: echo}
spec:
  selector: {app: echo}
  ports: [{port: %[3]d}]
  externalIPs: [%[4]s]
`

// openConnections keeps TCP connections to pods busy, by each address. The check that it returns
// fails unless all of them still carry data. None is ever opened again.
func (s *site) openConnections(addrs []netip.Addr) (intact func() error) {
	s.Helper()
	texts := make([]string, len(addrs))
	for i, addr := range addrs {
		texts[i] = addr.String()
	}
	s.cluster.Apply(fmt.Sprintf(echoManifest, cluster.StandinImage, hostPort, servicePort, strings.Join(texts, ", ")))

	var group sync.WaitGroup
	s.Cleanup(group.Wait)
	var all []*connection
	for _, addr := range addrs {
		for _, port := range []uint16{hostPort, servicePort} {
			c := &connection{ended: make(chan struct{})}
			s.eventually(func() (err error) {
				ctx, cancel := context.WithTimeout(s.Context(), time.Second)
				defer cancel()
				c.Conn, err = s.client.DialContext(ctx, "tcp4", netip.AddrPortFrom(addr, port).String())
				return err
			})
			s.Cleanup(func() { c.Close() })
			group.Go(c.converse)
			all = append(all, c)
		}
	}
	return func() (err error) {
		for _, c := range all {
			err = errors.Join(err, c.intact())
		}
		return err
	}
}

type connection struct {
	net.Conn
	echoes atomic.Int64
	ended  chan struct{}
	err    error // why it ended
}

func (c *connection) converse() {
	defer close(c.ended)
	for ; c.err == nil; time.Sleep(20 * time.Millisecond) {
		c.err = c.exchange(fmt.Sprintln(c.echoes.Load()))
	}
}

func (c *connection) exchange(text string) error {
	if _, err := io.WriteString(c, text); err != nil {
		return err
	}
	echo := make([]byte, len(text))
	if _, err := io.ReadFull(c, echo); err != nil {
		return err
	}
	if string(echo) != text {
		return fmt.Errorf("sent %q and got %q", text, echo)
	}
	c.echoes.Add(1)
	return nil
}

// intact waits for the echo of something sent after the call.
func (c *connection) intact() error {
	before := c.echoes.Load()
	for deadline := time.After(lab.Patience); c.echoes.Load() < before+2; {
		select {
		case <-c.ended:
			return fmt.Errorf("the connection to %s broke after %d echoes: %w", c.RemoteAddr(), c.echoes.Load(), c.err)
		case <-deadline:
			return fmt.Errorf("the connection to %s hangs after %d echoes", c.RemoteAddr(), c.echoes.Load())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}
