package loadbalancer

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/frame"
)

// world is an API server in miniature. Its objects are replaced and never changed, so a copy of the list is a cache.
type world struct {
	config   *config
	nodes    map[netip.Addr]string
	objects  []*corev1.Service
	revision int
}

// newWorld has a pool for each list of ranges, named a, b and so on.
func newWorld(ranges ...string) *world {
	w := &world{}
	w.lend(ranges...)
	return w
}

func (w *world) lend(ranges ...string) {
	var main v1alpha1.ClusterConfig
	main.Spec.WorkloadPlane.VirtualIPPools = map[string]v1alpha1.VirtualIPPoolSpec{}
	for i, text := range ranges {
		main.Spec.WorkloadPlane.VirtualIPPools[string(rune('a'+i))] = v1alpha1.VirtualIPPoolSpec{ServiceAddresses: strings.Fields(text)}
	}
	w.config = configOf(clusterconfig.FromObject(&main))
}

func (w *world) index(name string) int {
	return slices.IndexFunc(w.objects, func(s *corev1.Service) bool { return s.Name == name })
}

func (w *world) put(s *corev1.Service) {
	w.revision++
	s.ResourceVersion = strconv.Itoa(w.revision)
	if i := w.index(s.Name); i >= 0 {
		w.objects[i] = s
	} else {
		w.objects = append(w.objects, s)
	}
}

// apply makes or edits a Service from a line such as "web port=80 share-key=k". "web gone" deletes it.
func (w *world) apply(line string) {
	words := strings.Fields(line)
	s := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: words[0], Namespace: "n", CreationTimestamp: metav1.Unix(int64(w.revision), 0), Annotations: map[string]string{}},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new(Class)},
	}
	if i := w.index(s.Name); i >= 0 {
		s.CreationTimestamp, s.Status = w.objects[i].CreationTimestamp, w.objects[i].Status
	}
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "gone":
			w.objects = slices.DeleteFunc(w.objects, func(o *corev1.Service) bool { return o.Name == s.Name })
			return
		case "port":
			port, _ := strconv.Atoi(value)
			s.Spec.Ports = []corev1.ServicePort{{Port: int32(port), Protocol: corev1.ProtocolTCP}}
		case "namespace":
			s.Namespace = value
		case "class":
			s.Spec.LoadBalancerClass = &value
		case "ip":
			s.Spec.LoadBalancerIP = value
		case "family":
			s.Spec.IPFamilies = []corev1.IPFamily{corev1.IPFamily(value)}
		case "Prefer", "Require":
			s.Spec.IPFamilies, s.Spec.IPFamilyPolicy = []corev1.IPFamily{"IPv4", "IPv6"}, new(corev1.IPFamilyPolicy(key+"DualStack"))
			if value == "IPv6" {
				slices.Reverse(s.Spec.IPFamilies)
			}
		case "local":
			s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
		case "status":
			s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: value}}
		default:
			s.Annotations["holdfast.dev/"+key] = value
		}
	}
	w.put(trimService(s))
}

func (w *world) writes(cache []*corev1.Service) []step {
	return slices.DeleteFunc(allocate(w.config, w.nodes, readServices(cache, false), nil), func(s step) bool { return s.outcome.reachedBy(s.service) })
}

func (w *world) land(write step) {
	if i := w.index(write.Name); i >= 0 && w.objects[i].ResourceVersion == write.ResourceVersion {
		s := write.DeepCopy()
		s.Status = write.outcome.status(write.service)
		w.put(s)
	}
}

func (w *world) settle(t *testing.T) {
	t.Helper()
	for range 20 {
		writes := w.writes(w.objects)
		if len(writes) == 0 {
			return
		}
		for _, write := range writes {
			w.land(write)
		}
	}
	t.Fatalf("the writes do not end: %s", w)
}

// String gives each Service's addresses without their networks, and its reason unless all is well.
func (w *world) String() string {
	var parts []string
	for _, s := range readServices(w.objects, false) {
		part := s.Name + "=" + strings.NewReplacer("10.0.0.", "", "fd00:", "").Replace(join(s.has))
		if s.said.reason != assigned {
			part += "(" + string(s.said.reason) + ")"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

func TestAllocation(t *testing.T) {
	for script, want := range map[string]string{
		"x; y; z; w":                       "x=1 y=2 z=8 w=(PoolExhausted)",
		"x; y; z; w; v; y gone":            "x=1 z=8 w=2 v=(PoolExhausted)",
		"x pool=b; y pool=b; z pool=c":     "x=8 y=(PoolExhausted) z=(NoPool)",
		"x; x pool=b; y":                   "x=8 y=1",
		"x; y pool=b; x pool=b":            "x=1(PoolExhausted) y=8",
		"x; y; x gone; y port=1":           "y=2",
		"x ip=10.0.0.2; y ip=10.0.0.2; z":  "x=2 y=(AddressTaken) z=1",
		"x addresses=10.0.0.8,10.0.0.2":    "x=2, 8",
		"x addresses=10.0.0.8,10.0.0.2; x": "x=2",
		"x; x addresses=nonsense":          "x=1(InvalidRequest)",
		"x; x addresses=10.0.0.5":          "x=1(AddressNotLent)",
		"x addresses=10.0.0.1 pool=b":      "x=(AddressNotLent)",
		"x addresses=10.0.0.1 ip=10.0.0.2": "x=(InvalidRequest)",
		"x family=IPv6":                    "x=(NoPool)",
		"x Require; y Prefer=IPv6":         "x=1 y=2",

		"x share-key=k port=1; y share-key=k port=2; z share-key=j port=3": "x=1 y=1 z=2",
		"x share-key=k port=1; y share-key=k port=2; x gone":               "y=1",
		"x share-key=k port=1; y share-key=k port=2; y port=2":             "x=1 y=2",
		"x share-key=k port=1; y port=2; y share-key=k port=2":             "x=1 y=1",
		"x share-key=k port=1; y share-key=k port=1":                       "x=1 y=(PortClash)",
		"x share-key=k port=1; y share-key=k port=2 namespace=m":           "x=1 y=2",
		"x share-key=k ip=10.0.0.1; y share-key=k ip=10.0.0.1 namespace=m": "x=1 y=(AddressTaken)",

		"x class=other status=10.0.0.1; y": "x=1() y=2",
		"x status=10.0.0.2":                "x=2",
		"x status=192.0.2.1":               "x=1",
		"x; y; x status=10.0.0.2":          "x=1 y=2",
		"x; x class=other; y":              "x=() y=1",
	} {
		w := newWorld("10.0.0.1-10.0.0.2", "10.0.0.8")
		w.play(t, script)
		if got := w.String(); got != want {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}

func TestConfigChanges(t *testing.T) {
	w := newWorld("10.0.0.0/8")
	w.nodes = map[netip.Addr]string{netip.MustParseAddr("10.0.0.1"): "n1"}
	w.config.room = 2
	expect := func(want string) {
		t.Helper()
		if w.settle(t); w.String() != want {
			t.Fatalf("got %s, want %s", w, want)
		}
	}
	for _, line := range []string{"x", "y", "z", "n ip=10.0.0.1"} {
		w.apply(line)
	}
	expect("x=2 y=3 z=(PoolExhausted) n=(AddressTaken)")
	w.apply("z gone")
	w.apply("n gone")
	w.lend("10.0.0.3-10.0.0.4", "typo")
	expect("x=2(AddressNotLent) y=3")
	w.lend("10.0.0.3-10.0.0.4")
	if writes := w.writes(w.objects); len(writes) != 1 || !writes[0].revokes {
		t.Errorf("the writes are %v", writes)
	}
	expect("x=4 y=3")
}

// Any number of allocators work from caches of any age, and their writes land late and in any order.
func TestNeverDoubled(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld("10.0.0.1-10.0.0.3 fd00::1-fd00::2")
		caches, inFlight := [][]*corev1.Service{nil}, []step(nil)
		for range 200 {
			switch n := random.IntN(8); {
			case n == 0:
				name := strconv.Itoa(random.IntN(6))
				asks := []string{"", "", " gone", " ip=10.0.0.1", " addresses=10.0.0.2,10.0.0.3", " Prefer", " Require", " family=IPv6", " Require ip=fd00::1"}[random.IntN(9)]
				w.apply(name + " port=" + name + map[bool]string{true: " share-key=k"}[name < "2"] + asks)
			case n < 4:
				inFlight = append(inFlight, w.writes(caches[max(0, len(caches)-1-random.IntN(12))])...)
			case len(inFlight) > 0:
				i := max(0, len(inFlight)-1-random.IntN(10))
				w.land(inFlight[i])
				inFlight = slices.Delete(inFlight, i, i+1)
			}
			caches = append(caches, slices.Clone(w.objects))
			all := readServices(w.objects, false)
			tenants := tenancyOf(all)
			for _, s := range all {
				if slices.ContainsFunc(s.has, func(a netip.Addr) bool { return !slices.Contains(tenants[a], s) }) {
					t.Fatalf("seed %d: %s", seed, w)
				}
			}
		}
		if w.settle(t); strings.Contains(w.String(), string(reserving)) {
			t.Fatalf("seed %d is stuck at %s", seed, w)
		}
	}
}

func TestLoansFollowEndpoints(t *testing.T) {
	w := newWorld("10.0.0.1-10.0.0.9")
	for _, line := range []string{
		"anywhere", "alone local", "idle local",
		"p local share-key=k port=1", "q local share-key=k port=2", "r local share-key=k port=3",
		"mixed share-key=j port=1", "down local share-key=j port=2",
	} {
		w.apply(line)
	}
	w.settle(t)
	ready := readyNodes{}
	for name, nodes := range map[string][]string{"alone": {"n1"}, "p": {"n1", "n2"}, "q": {"n2", "n3"}, "r": {"n3"}} {
		ready[endpointsKey{frame.Key{Namespace: "n", Name: name}, "IPv4"}] = nodes
	}
	tenants := tenancyOf(readServices(w.objects, false))
	for node, want := range map[string]string{
		"n1": "[{10.0.0.1  false} {10.0.0.2 n/alone false} {10.0.0.3 n/idle true} {10.0.0.4 n/p,q,r true} {10.0.0.5 n/down,mixed false}]",
		"n2": "[{10.0.0.1  false} {10.0.0.2 n/alone true} {10.0.0.3 n/idle true} {10.0.0.4 n/p,q,r false} {10.0.0.5 n/down,mixed false}]",
	} {
		loans := loansOf(tenants, ready, node, nil)
		if diff := cmp.Diff(want, strings.ReplaceAll(fmt.Sprint(loans), " invalid IP", "")); diff != "" {
			t.Errorf("%s: %s", node, diff)
		}
		if blind := loansOf(tenants, nil, node, loans); !slices.Equal(blind, loans) {
			t.Errorf("%s, before the endpoints are listed: %v", node, blind)
		}
	}
}
