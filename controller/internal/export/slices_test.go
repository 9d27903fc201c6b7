package export

import (
	"net/netip"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
)

var web = offer.ID{Front: offer.MCS, Namespace: "shop", Name: "web"}

func offerWith(cluster string, created int64, port int32, endpoints int) *offer.Offer {
	socket := offer.Socket{Protocol: corev1.ProtocolTCP, Number: port}
	o := &offer.Offer{ID: web, Cluster: cluster, Created: created, Terms: offer.Terms{Headless: true, Ports: []offer.Port{{Name: "http", Socket: socket}}}}
	g, address := offer.Group{Family: corev1.IPv4Protocol, Routes: []offer.Route{{Socket: socket, Target: 8080}}}, netip.MustParseAddr("10.1.0.0")
	for range endpoints {
		address = address.Next()
		g.Endpoints = append(g.Endpoints, offer.Endpoint{Address: address, Host: "pod.with.dots", Ready: true, Zone: "z"})
	}
	o.Groups = []offer.Group{g}
	o.Normalize()
	return o
}

func TestOneEndpointLessChangesOneSlice(t *testing.T) {
	o := offerWith("east", 1, 80, 3000)
	before := importedSlices(web, offer.Merge([]*offer.Offer{o}))
	o.Groups[0].Endpoints = o.Groups[0].Endpoints[1:]
	after := importedSlices(web, offer.Merge([]*offer.Offer{o}))
	if len(before) != len(after) {
		t.Fatalf("%d slices became %d", len(before), len(after))
	}
	changed, total := 0, 0
	for i, slice := range after {
		if total += len(slice.Endpoints); len(slice.Endpoints) > sliceSize {
			t.Errorf("%s has %d endpoints", slice.Name, len(slice.Endpoints))
		}
		if !reflect.DeepEqual(slice, before[i]) {
			changed++
		}
	}
	if changed != 1 || total != 2999 {
		t.Errorf("%d slices changed, and all hold %d endpoints", changed, total)
	}
}

func TestRecallGivesBackWhatWasImported(t *testing.T) {
	// One is split, one has lost its port in a conflict, and one has no endpoint.
	offers := []*offer.Offer{offerWith("east", 1, 80, 1500), offerWith("west", 2, 81, 2), offerWith("north.eu", 3, 80, 0)}
	imported := importedSlices(web, offer.Merge(offers))
	for _, o := range offers {
		if diff := cmp.Diff(o, recall(web, o.Cluster, imported), cmp.Comparer(func(a, b netip.Addr) bool { return a == b })); diff != "" {
			t.Errorf("%s (-offered +recalled):\n%s", o.Cluster, diff)
		}
	}
	if o := recall(web, "south", imported); o != nil {
		t.Errorf("recalled %+v of a cluster that offered nothing", o)
	}
}

func TestOnlyOurOwnObjectsCountAsImported(t *testing.T) {
	for _, test := range []struct {
		namespace, name string
		want            bool
	}{
		{"shop", derivedName(web), true}, {"shop", slicePrefix(web) + "0", true}, {"shop", "my-copy", false}, {"other", derivedName(web), false},
	} {
		object := &metav1.ObjectMeta{Namespace: test.namespace, Name: test.name, Annotations: map[string]string{frame.OwnerAnnotation: "mcs/shop/web"}}
		if _, got := importOf(object); got != test.want {
			t.Errorf("%s/%s: %t", test.namespace, test.name, got)
		}
	}
}
