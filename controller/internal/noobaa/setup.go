package noobaa

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
	"holdfast.dev/holdfast/controller/internal/noobaa/rpc"
)

const (
	retryAfter   = 3 * time.Second
	recheckAfter = 30 * time.Second
)

// progress is the latest news from the core.
type progress struct {
	state state
	admin rpc.Admin
	// settled is false until the first round of calls has ended.
	settled bool
}

// setup talks to one core, beside the work queue: a call may take minutes, and nothing else waits for it.
type setup struct {
	pod       types.UID
	addresses []netip.AddrPort
	login     rpc.Login
	stop      context.CancelFunc
	latest    atomic.Pointer[progress]
}

// managementAddresses lists the ways to the core, the one that needs no kube-proxy first.
func managementAddresses(service *corev1.Service, pod *corev1.Pod) (addresses []netip.AddrPort) {
	add := func(host string, port int32) {
		if ip, err := netip.ParseAddr(host); err == nil && port != 0 {
			addresses = append(addresses, netip.AddrPortFrom(ip, uint16(port)))
		}
	}
	add(pod.Status.PodIP, mgmtHTTPSPort)
	add(pod.Status.HostIP, httpsPortOf(service).NodePort)
	add(service.Spec.ClusterIP, httpsPort)
	return addresses
}

// contact returns the news from a pod's core. It starts over when the pod, its addresses or the login have changed.
func (s *system) contact(ctx context.Context, pod types.UID, addresses []netip.AddrPort, login rpc.Login) progress {
	old := s.setup
	if old == nil || old.pod != pod || !slices.Equal(old.addresses, addresses) || old.login.Email != login.Email || old.login.Password != login.Password {
		s.hangUp()
		ctx, stop := context.WithCancel(ctx)
		fresh := &setup{pod: pod, addresses: addresses, login: login, stop: stop}
		fresh.latest.Store(&progress{state: waiting(v1alpha1.PhaseConnecting, "waiting for the core to answer")})
		s.setup = fresh
		s.env.Go(func() error { fresh.run(ctx, s.wake); return nil })
	}
	return *s.setup.latest.Load()
}

func (s *system) hangUp() {
	if s.setup != nil {
		s.setup.stop()
		s.setup = nil
	}
}

// run keeps checking after a success, because the admin's keys may be changed in the console.
func (s *setup) run(ctx context.Context, onNews func()) {
	publish := func(p progress) {
		if ctx.Err() == nil && *s.latest.Swap(&p) != p {
			onNews()
		}
	}
	for login := s.login; ; {
		result := s.round(ctx, login, publish)
		publish(result)
		pause := recheckAfter
		if result.state != ready {
			pause = retryAfter
		}
		if result.admin.Token != "" {
			login.Token = result.admin.Token
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (s *setup) round(ctx context.Context, login rpc.Login, publish func(progress)) progress {
	core, err := rpc.Find(ctx, s.addresses)
	if err != nil {
		return progress{state: stoppedBy(v1alpha1.PhaseConnecting, err), settled: true}
	}
	if last := s.latest.Load(); last.state.phase == v1alpha1.PhaseConnecting {
		publish(progress{state: configuring, settled: last.settled})
	}
	admin, err := rpc.EnsureAdmin(ctx, core, login)
	if errors.Is(err, rpc.ErrLoginDenied) {
		err = fmt.Errorf("%w; put the admin's current email and password in the Secret %s", err, operatorSecret)
	}
	if err != nil {
		return progress{stoppedBy(v1alpha1.PhaseConfiguring, err), admin, true}
	}
	return progress{ready, admin, true}
}
