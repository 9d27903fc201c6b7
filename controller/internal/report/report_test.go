package report

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/vip"
)

func TestMainStatus(t *testing.T) {
	const (
		pool    = "workloadPlane: {virtualIPPools: {web: {addresses: [1.0.0.1]}}}"
		managed = "controlPlane: {ingress: {managedVirtualIP: {address: 1.0.0.1}, externalIP: {address: 2.0.0.2}}}"
	)
	view := func(generation int64, pool string, state vip.State) vip.Status {
		status := vip.Status{Version: vip.Version{UID: "u", Generation: generation, Epoch: 3}}
		if state != "" {
			status.Addresses = []vip.AddressStatus{{Address: netip.MustParseAddr("1.0.0.1"), Pool: pool, State: state, Detail: "by 02:00:00:00:00:01"}}
		}
		return status
	}
	bootstrap := clusterconfig.Node{IP: netip.MustParseAddr("3.0.0.3"), Labels: map[string]string{bootstrapLabel: ""}}
	for name, c := range map[string]struct {
		spec      string
		view      vip.Status
		nodes     []clusterconfig.Node
		ready, ip string
	}{
		"held":                    {pool, view(2, "web", vip.StateHeld), nil, "True Ready", ""},
		"held, by an older spec":  {pool, view(1, "web", vip.StateHeld), nil, "False Reconciling The latest spec", ""},
		"not in the view":         {pool, view(2, "", ""), nil, `False Reconciling spec.workloadPlane.virtualIPPools.web.addresses: "1.0.0.1" is not held (pending)`, ""},
		"in use":                  {pool, view(2, "web", vip.StateInUse), nil, "(in-use): by 02:00:00:00:00:01", ""},
		"one bootstrap node":      {"", view(2, "", ""), []clusterconfig.Node{bootstrap, {}}, "True Ready", "3.0.0.3"},
		"two bootstrap nodes":     {"", view(2, "", ""), []clusterconfig.Node{bootstrap, bootstrap}, "True Ready", ""},
		"managed wins":            {managed, view(2, clusterconfig.ControlPlanePool, vip.StateHeld), nil, "True Ready", "1.0.0.1"},
		"managed is not up yet":   {managed, view(2, clusterconfig.ControlPlanePool, vip.StateNoNode), nil, "False Reconciling", "9.0.0.9"},
		"external is not unicast": {"controlPlane: {ingress: {externalIP: {address: 224.0.0.1}}}", view(2, "", ""), nil, "False InvalidSpec spec.controlPlane.ingress.externalIP", "9.0.0.9"},
	} {
		t.Run(name, func(t *testing.T) {
			object := &v1alpha1.ClusterConfig{}
			text := "{metadata: {uid: u, generation: 2}, status: {controlPlane: {ingress: {ip: 9.0.0.9}}}, spec: {" + c.spec + "}}"
			if err := yaml.Unmarshal([]byte(text), object); err != nil {
				t.Fatal(err)
			}
			object.Status = mainStatus(object, c.nodes, c.view)
			got := meta.FindStatusCondition(object.Status.Conditions, ready)
			if line := fmt.Sprint(got.Status, " ", got.Reason, " ", got.Message); !strings.Contains(line, c.ready) || got.ObservedGeneration != 2 {
				t.Errorf("Ready is %+v, want %q", got, c.ready)
			}
			if ip := object.Status.ControlPlane.Ingress.IP; ip != c.ip {
				t.Errorf("the ingress is at %q, want %q", ip, c.ip)
			}
			if diff := cmp.Diff(object.Status, mainStatus(object, c.nodes, c.view)); diff != "" {
				t.Errorf("a second pass would write again:\n%s", diff)
			}
		})
	}
}

func TestEventsAreBounded(t *testing.T) {
	moves := func(count, receivers int) (list []vip.Move) {
		for i := range count {
			list = append(list, vip.Move{
				Address: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), Pool: "web",
				From: "a", To: fmt.Sprint("n", i%receivers), Reason: "failover",
			})
		}
		return list
	}
	for _, c := range []struct {
		moves, receivers, events int
		last                     string
	}{
		{3, 1, 3, "10.0.0.2 of pool web moved from a to n0 (failover)"},
		{1000, 2, 2, "10.0.0.1 and 499 more moved from a to n1 (failover)"},
		{1000, 50, 11, "800 more moves"},
	} {
		got := moveEvents(moves(c.moves, c.receivers))
		if len(got) != c.events || !strings.HasPrefix(got[len(got)-1].message, c.last) || got[0].kind != "Warning" {
			t.Errorf("%d moves to %d nodes gave %v", c.moves, c.receivers, got)
		}
	}

	var r Reporter
	for _, move := range moves(2*clusterconfig.MaxAddresses, 1) {
		r.RecordMove(move)
	}
	if kept := len(r.moves.after(time.Time{})); kept != clusterconfig.MaxAddresses {
		t.Errorf("%d moves wait for the Lease", kept)
	}
}
