package loadbalancer

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/controller/internal/frame"
)

func (w *world) play(t *testing.T, script string) {
	t.Helper()
	for line := range strings.SplitSeq(script, ";") {
		w.apply(line)
		w.settle(t)
	}
}

func TestDualStackAllocation(t *testing.T) {
	for script, want := range map[string]string{
		"x; y family=IPv6; z Require":                   "x=1 y=:1 z=4, :2",
		"x Require; y Require; z Require":               "x=4, :1 y=5, :2 z=(PoolExhausted)",
		"x Prefer; y Prefer; z Prefer; w Prefer=IPv6":   "x=4, :1 y=5, :2 z=1 w=c::1",
		"x Require; y Require; z Prefer pool=b; x gone": "y=5, :2 z=6, :1",
		"x Prefer pool=a; y Prefer pool=c":              "x=1 y=c::1",
		"x Require pool=a":                              "x=(NoPool)",

		"x pool=b; y family=IPv6; x Require": "x=4, :2 y=:1",
		"x; x Prefer":                        "x=1",
		"x; x Require":                       "x=1(NoPool)",
		"x; x Require pool=b":                "x=4, :1",
		"x Require; x; y family=IPv6":        "x=4 y=:1",
		"x Require=IPv6; x family=IPv6":      "x=:1",

		"x Require ip=10.0.0.6":                   "x=6, :1",
		"x Require ip=FD00:0::02":                 "x=4, :2",
		"x Require addresses=fd00::2,10.0.0.5":    "x=5, :2",
		"x Require addresses=fd00::2,10.0.0.1":    "x=(AddressNotLent)",
		"x ip=fd00::1":                            "x=(InvalidRequest)",
		"x family=IPv6 ip=fd00::1%eth0":           "x=(InvalidRequest)",
		"x family=IPv6; y Require ip=fd00:0:0::1": "x=:1 y=(AddressTaken)",

		"x Require share-key=k port=1; y Require share-key=k port=2":                              "x=4, :1 y=4, :1",
		"x Require share-key=k port=1; y share-key=k port=2; z family=IPv6 share-key=k port=3":    "x=4, :1 y=4 z=:1",
		"x pool=b share-key=k port=1; y Require share-key=k port=2; x Require share-key=k port=1": "x=4, :1 y=4, :1",
		"x Require share-key=k port=1; y Require share-key=k port=2; x share-key=k port=1":        "x=4 y=4, :1",
		"x Require share-key=k port=1; y Require share-key=k port=1":                              "x=4, :1 y=(PortClash)",
	} {
		w := newWorld("10.0.0.1-10.0.0.2", "10.0.0.4-10.0.0.6 fd00::1-fd00::2", "fd00:c::/32")
		if w.play(t, script); w.String() != want {
			t.Errorf("%s: got %s, want %s", script, w, want)
		}
	}
}

func TestASecondFamilyComesAndGoesWithItsRange(t *testing.T) {
	w := newWorld("10.0.0.0/24")
	w.play(t, "x Prefer=IPv6; y Require")
	for _, step := range [][2]string{
		{"10.0.0.0/24 fd00::/64", "x=1, :1 y=2, :2"},
		{"10.0.0.0/24 fd00:/64", "x=1, :1(AddressNotLent) y=2, :2(AddressNotLent)"},
		{"10.0.0.0/24 fd00::/64", "x=1, :1 y=2, :2"},
		{"10.0.0.0/24", "x=1 y=2"},
	} {
		w.lend(step[0])
		if w.settle(t); w.String() != step[1] {
			t.Fatalf("with %s: got %s, want %s", step[0], w, step[1])
		}
		if ingress := w.objects[0].Status.LoadBalancer.Ingress; len(ingress) == 2 && ingress[0].IP != "fd00::1" {
			t.Errorf("the primary family is not first in %v", ingress)
		}
	}
}

func TestTheLimitOfAddressesCountsBothFamilies(t *testing.T) {
	var named []string
	for i := range maxPerService {
		named = append(named, fmt.Sprint("10.0.0.", i+1))
	}
	for policy, want := range map[string]reason{"Prefer": assigned, "Require": invalidRequest} {
		w := newWorld("10.0.0.0/24 fd00::/64")
		w.play(t, "x "+policy+" addresses="+strings.Join(named, ","))
		if got := readService(w.objects[0], false).said; got.reason != want {
			t.Errorf("%s: got %v, want %s", policy, got, want)
		}
	}
}

func TestDualStackLoansAreBundled(t *testing.T) {
	w := newWorld("10.0.0.0/24 fd00::/64")
	w.play(t, "both Require; p Require share-key=k port=1; q local share-key=k port=2; r Require local; two addresses=10.0.0.8,10.0.0.9")
	key := func(name string, family corev1.IPFamily) endpointsKey {
		return endpointsKey{frame.Key{Namespace: "n", Name: name}, family}
	}
	ready := readyNodes{key("q", "IPv4"): {"n1"}, key("r", "IPv4"): {"n1", "n2"}, key("r", "IPv6"): {"n2"}}
	got := strings.NewReplacer("10.0.0.", "", "fd00:", "", "invalid IP", "-").Replace(fmt.Sprint(loansOf(tenancyOf(readServices(w.objects, false)), ready, "n1", nil)))
	if want := "[{1  false 1} {2 n/p,q false 2} {3 n/r true 3} {8  false -} {9  false -} {:1  false 1} {:2 n/p,q false 2} {:3 n/r true 3}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
