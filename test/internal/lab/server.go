package lab

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"time"
)

// Server plays a checked service or an ingress. It listens on all of a host's addresses and
// answers every path with the host's name, at first with status 200.
type Server struct {
	host     *Host
	port     int
	tls      *tls.Config
	http     *http.Server // nil while refusing
	listener net.Listener

	mu       sync.Mutex
	status   int // zero hangs
	once     []int
	requests int
	lastPath string
}

// ServeHTTP starts a plain server.
func (h *Host) ServeHTTP(port int) *Server {
	h.lab.t.Helper()
	return h.serve(port, nil)
}

// ServeHTTPS starts a server with a self-signed certificate.
func (h *Host) ServeHTTPS(port int) *Server {
	h.lab.t.Helper()
	pair, err := tls.X509KeyPair(h.lab.selfSign(h.Name))
	h.lab.must("load a certificate", err)
	return h.serve(port, &tls.Config{Certificates: []tls.Certificate{pair}})
}

func (h *Host) serve(port int, config *tls.Config) *Server {
	h.lab.t.Helper()
	s := &Server{host: h, port: port, tls: config}
	s.Respond(http.StatusOK)
	h.lab.t.Cleanup(s.Refuse)
	return s
}

// Respond answers with this status from now on.
func (s *Server) Respond(status int) {
	s.host.lab.t.Helper()
	s.mu.Lock()
	s.status = status
	s.mu.Unlock()
	if s.http != nil {
		return
	}
	listener := s.host.Listen("tcp", fmt.Sprintf(":%d", s.port))
	s.listener = listener
	if s.tls != nil {
		listener = tls.NewListener(listener, s.tls)
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(s.answer),
		ReadHeaderTimeout: Patience,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	s.http = server
	go func() { _ = server.Serve(listener) }() // until Refuse
}

// RespondOnce answers the next request alone with this status.
func (s *Server) RespondOnce(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.once = append(s.once, status)
}

// Hang accepts requests and never answers them.
func (s *Server) Hang() { s.Respond(0) }

// Refuse closes the port and its connections.
func (s *Server) Refuse() {
	if s.http != nil {
		stopListening(s.listener)
		s.http.Close()
		s.http = nil
	}
}

// stopListening takes effect at once. After a mere Close, a child that another test
// has just forked keeps the socket listening until its exec, and connections are reset instead of refused.
func stopListening(listener net.Listener) {
	if socket, ok := listener.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) }) // fails only if it is closed
		}
	}
	listener.Close()
}

// Requests returns how many requests have come, and the path and query of the latest.
func (s *Server) Requests() (count int, lastPath string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests, s.lastPath
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	status := s.status
	if len(s.once) > 0 {
		status, s.once = s.once[0], s.once[1:]
	}
	s.requests++
	s.lastPath = r.URL.RequestURI()
	s.mu.Unlock()
	if status == 0 {
		<-r.Context().Done()
		return
	}
	w.WriteHeader(status)
	fmt.Fprint(w, s.host.Name)
}

// Get fetches a URL from the host and returns the body, which for a [Server] names who answered.
// A status of 400 or more is an error.
func (h *Host) Get(url string) (string, error) { return readBody(h.HTTPClient().Get(url)) }

func readBody(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("%s: %s: %.500s", response.Request.URL, response.Status, body)
	}
	return string(body), err
}

// Forward relays TCP connections from a port on all of the host's addresses to the target.
func (h *Host) Forward(port int, target netip.AddrPort) {
	h.lab.t.Helper()
	listener := h.Listen("tcp", fmt.Sprintf(":%d", port))
	ctx, cancel := context.WithCancel(context.Background())
	h.lab.t.Cleanup(cancel)
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			go h.relay(ctx, front, target)
		}
	}()
}

func (h *Host) relay(ctx context.Context, front net.Conn, target netip.AddrPort) {
	defer front.Close()
	back, err := h.DialContext(ctx, "tcp", target.String())
	if err != nil {
		return
	}
	defer back.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // however one side ends, both do
		cancel()
	}
	go pipe(front, back)
	go pipe(back, front)
	<-ctx.Done()
}

func trustAnyone() *tls.Config {
	return &tls.Config{InsecureSkipVerify: true}
}

// selfSign makes a certificate that is its own authority.
func (l *Lab) selfSign(name string, addrs ...netip.Addr) (certPEM, keyPEM []byte) {
	l.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.must("make a key", err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	for _, addr := range addrs {
		template.IPAddresses = append(template.IPAddresses, addr.AsSlice())
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	der, keyErr := x509.MarshalECPrivateKey(key)
	l.must("make a certificate", errors.Join(certErr, keyErr))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
}
