package noobaacore

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
)

// Serve answers on the core's four ports, with a certificate that nobody trusts, until stop is called.
func (c *Core) Serve(listen func(address string) net.Listener) (stop func()) {
	var servers []*httptest.Server
	start := func(address string, handler http.HandlerFunc, start func(*httptest.Server)) {
		server := &httptest.Server{Listener: listen(address), Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}}
		start(server)
		servers = append(servers, server)
	}
	start(":8080", c.ServeManagement, (*httptest.Server).Start)
	start(":8443", c.ServeManagement, (*httptest.Server).StartTLS)
	start(":6443", c.ServeS3, (*httptest.Server).StartTLS)
	start(":6001", c.ServeS3, (*httptest.Server).Start) // last, since it makes the pod ready
	return func() {
		for _, server := range servers {
			server.Config.Close()
		}
	}
}
