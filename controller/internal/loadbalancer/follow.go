package loadbalancer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/frame"
)

const (
	// restPerLoan gathers the changes that follow a first, since each has the election go over every address.
	restPerLoan      = 250 * time.Microsecond
	longestGathering = 250 * time.Millisecond
)

var endpointSlices = frame.EndpointSlices.Trimmed(trimSlice)

// trimSlice keeps the Service's name as GenerateName, which spares a map, and one endpoint for each node that has a ready one.
func trimSlice(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	trimmed := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{
		Name: slice.Name, Namespace: slice.Namespace, GenerateName: slice.Labels[discoveryv1.LabelServiceName],
	}, AddressType: slice.AddressType}
	seen := map[string]bool{"": true}
	for _, e := range slice.Endpoints {
		if node := ptr.Deref(e.NodeName, ""); ptr.Deref(e.Conditions.Ready, true) && !seen[node] {
			seen[node] = true
			trimmed.Endpoints = append(trimmed.Endpoints, discoveryv1.Endpoint{NodeName: e.NodeName})
		}
	}
	return trimmed
}

func serviceOf(slice *discoveryv1.EndpointSlice) frame.Key {
	return frame.Key{Namespace: slice.Namespace, Name: slice.GenerateName}
}

// readyNodes lists, for each Service and family, the nodes that have a ready endpoint.
type readyNodes map[endpointsKey][]string

type endpointsKey struct {
	service frame.Key
	family  corev1.IPFamily
}

// endpointWatch follows EndpointSlices only while some Service is Local.
type endpointWatch struct {
	env     *frame.Env
	changed signal
	local   atomic.Pointer[map[frame.Key]bool]
	view    *frame.View[*discoveryv1.EndpointSlice] // nil while stopped
	stop    context.CancelFunc
}

// read returns nil until the endpoints are known.
func (w *endpointWatch) read(ctx context.Context, local map[frame.Key]bool) readyNodes {
	w.local.Store(&local)
	if len(local) == 0 {
		if w.view != nil {
			w.stop()
			w.view = nil
		}
		return readyNodes{}
	}
	if w.view == nil {
		w.start(ctx)
	}
	select {
	case <-w.view.Synced():
	default:
		return nil
	}
	ready := readyNodes{}
	for _, slice := range w.view.All() {
		if key := (endpointsKey{serviceOf(slice), corev1.IPFamily(slice.AddressType)}); local[key.service] {
			for _, e := range slice.Endpoints {
				ready[key] = append(ready[key], *e.NodeName)
			}
		}
	}
	return ready
}

func (w *endpointWatch) start(ctx context.Context) {
	ctx, w.stop = context.WithCancel(ctx)
	scope := frame.Scope{Labels: discoveryv1.LabelServiceName + ",!" + corev1.IsHeadlessService}
	view := endpointSlices.Watch(ctx, w.env, scope, func(slice *discoveryv1.EndpointSlice) {
		if (*w.local.Load())[serviceOf(slice)] {
			w.changed.raise()
		}
	})
	w.view = view
	w.env.Go(func() error {
		frame.WaitSynced(ctx, view)
		w.changed.raise()
		return nil
	})
}

func (b *Balancer) follow(ctx context.Context, env *frame.Env) error {
	changed := newSignal()
	view := services.Watch(ctx, env, frame.Scope{}, func(s *corev1.Service) {
		if len(s.Status.LoadBalancer.Ingress) > 0 {
			changed.raise()
		}
	})
	if !frame.WaitSynced(ctx, view) {
		return nil
	}
	endpoints := &endpointWatch{env: env, changed: changed}
	for ctx.Err() == nil {
		start := time.Now()
		all := readServices(view.All(), b.options.Default)
		local := map[frame.Key]bool{}
		for _, s := range all {
			if s.ours && s.local() {
				local[frame.KeyOf(s)] = true
			}
		}
		before := b.Loans()
		loans := loansOf(tenancyOf(all), endpoints.read(ctx, local), env.Node, before)
		rest := restPerWork * time.Since(start)
		if !slices.Equal(loans, before) {
			b.mu.Lock()
			b.loans = loans
			b.mu.Unlock()
			b.options.OnChange()
			rest += min(time.Duration(len(loans))*restPerLoan, longestGathering)
		}
		pause(ctx, rest)
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return nil
}

// loansOf returns the assigned addresses as a node sees them. While ready is nil, each stays as it was before.
func loansOf(tenants tenancy, ready readyNodes, node string, before []clusterconfig.Loan) (loans []clusterconfig.Loan) {
	byAddress := func(l clusterconfig.Loan, a netip.Addr) int { return l.Address.Compare(a) }
	for _, bundle := range tenants.bundles() {
		var loan clusterconfig.Loan
		if len(bundle) > 1 {
			loan.Bundle = bundle[0]
		}
		if group := tenants.of(bundle); slices.ContainsFunc(group, (*service).local) {
			loan.Local, loan.Elsewhere = groupName(group), !mayHold(node, group, ready)
			if ready == nil {
				loan.Elsewhere = !slices.ContainsFunc(bundle, func(address netip.Addr) bool {
					i, known := slices.BinarySearchFunc(before, address, byAddress)
					return known && !before[i].Elsewhere
				})
			}
		}
		for _, loan.Address = range bundle {
			loans = append(loans, loan)
		}
	}
	slices.SortFunc(loans, func(a, b clusterconfig.Loan) int { return byAddress(a, b.Address) })
	return loans
}

// mayHold wants a ready endpoint of each Local Service in a group, in each family that it has an address of.
// It passes over one that has none on the nodes that suit those before it, or that one would take the address from them all.
func mayHold(node string, group []*service, ready readyNodes) bool {
	var suitable []string
	for _, s := range group {
		for _, family := range s.families() {
			nodes := ready[endpointsKey{frame.KeyOf(s), family}]
			if suitable != nil {
				nodes = slices.DeleteFunc(slices.Clone(nodes), func(n string) bool { return !slices.Contains(suitable, n) })
			}
			if len(nodes) > 0 && len(ofFamily(s.has, family)) > 0 {
				suitable = nodes
			}
		}
	}
	if suitable == nil {
		return slices.ContainsFunc(group, func(s *service) bool { return !s.local() })
	}
	return slices.Contains(suitable, node)
}

// groupName is short, because each node reports it to all others, and differs for each set of Services.
func groupName(group []*service) string {
	const longest = 127 // a namespace and a name
	names := make([]string, len(group))
	for i, s := range group {
		names[i] = s.Name
	}
	slices.Sort(names)
	name := group[0].Namespace + "/" + strings.Join(names, ",")
	if len(name) > longest {
		return fmt.Sprintf("%s/%s,%.4x", group[0].Namespace, names[0], sha256.Sum256([]byte(name)))
	}
	return name
}
