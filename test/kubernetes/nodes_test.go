package kubernetes

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

func TestNodeEditsMoveOnlyWhatTheyTouch(t *testing.T) {
	c := startCluster(t, ourCRD(t))
	a, b := c.nodes[0], c.nodes[1]
	spread, pinned := c.LAN.VIPs(3), c.LAN.VIP(3)
	const grace = 3 * time.Second
	c.apply(lab.Config(
		pool("spread", spread, lab.NoCheck, "tolerations: [{key: brief, operator: Exists, tolerationSeconds: 3}]"),
		pool("pinned", []netip.Addr{pinned}, lab.NoCheck, "nodeSelector: {name: "+a.Name+"}", "tolerations: [{key: brief, operator: Exists}]"),
	))
	everywhere, offA := c.Spread(spread, c.nodes...), c.Spread(spread, c.Except(a)...)
	c.eventually(everywhere, c.HeldBy(pinned, a))

	c.step("taints that are ignored")
	watcher := c.Watch()
	c.taint(a, "soft:PreferNoSchedule", "node.kubernetes.io/unreachable:NoExecute", "node.kubernetes.io/unschedulable:NoSchedule")
	c.consistently(watcher.Unchanged)

	c.step("NoSchedule moves only what another node can take")
	stays := c.Watch(pinned)
	c.taint(a, "repair:NoSchedule")
	c.eventually(offA)
	c.taint(a)
	c.eventually(everywhere)

	c.step("tolerationSeconds")
	tainted := time.Now()
	c.taint(a, "brief:NoExecute")
	c.eventually(offA)
	if waited := time.Since(tainted); waited < grace-time.Second { // timeAdded has whole seconds
		t.Errorf("the address moved after %s, within its toleration of %s", waited, grace)
	}
	c.must(stays.Unchanged())

	c.step("NoExecute releases what no other node can take")
	c.taint(a, "broken:NoExecute")
	c.eventually(c.released(pinned), c.condition("Ready", "False", "Reconciling", pinned.String(), "no-node"))
	c.taint(a)
	c.eventually(everywhere, c.HeldBy(pinned, a), c.ready)

	c.step("the drain annotation")
	drain := func(value string) {
		c.patchNode(a, `{"metadata":{"annotations":{"holdfast.dev/drain":`+value+`}}}`)
	}
	stays = c.Watch(pinned)
	drain(`""`)
	c.eventually(offA)
	c.must(stays.Unchanged())
	drain(`"force"`)
	c.eventually(c.released(pinned))
	drain(`null`)
	c.eventually(everywhere, c.HeldBy(pinned, a))

	c.step("a label moves to another node")
	c.WaitSettled()
	stays = c.Watch(spread...)
	c.patchNode(b, `{"metadata":{"labels":{"name":"`+a.Name+`"}}}`)
	c.patchNode(a, `{"metadata":{"labels":{"name":null}}}`)
	c.eventually(c.HeldBy(pinned, b), c.statusMatchesKernels)
	c.must(stays.Unchanged())

	c.step("kubelet publishes a virtual IP as the InternalIP")
	holder := c.WaitHolder(spread[0])
	watcher = c.Watch()
	c.patch("/api/v1/nodes/"+holder.Name+"/status", fmt.Sprintf(`{"status":{"addresses":[{"type":"InternalIP","address":%q}]}}`, spread[0]))
	c.eventually(func() error { return warning(c.On(holder), spread[0].String(), "--node-ip") })
	c.consistently(watcher.Unchanged, c.ready)
	c.On(holder).Kill()
	c.On(holder).Start()
	c.WaitSettled()
	for _, d := range c.Daemons {
		for _, member := range d.Status().Members {
			if member.Address.Addr() == spread[0] {
				t.Errorf("%s gossips with %s on the virtual IP", d.Host, member.Name)
			}
		}
	}
	c.must(c.HeldBy(spread[0], holder)())
	holder.PowerOff()
	c.WaitHolder(spread[0], holder)
}
