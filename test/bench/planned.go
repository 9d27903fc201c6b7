package main

import (
	"encoding/json"
	"net/http"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

// rebalance has a third node join two that hold three addresses.
func rebalance(t lab.TB) sample {
	l := lab.New(t)
	addrs := l.LAN.VIPs(3)
	cluster := l.NewCluster(l.AddNodes(3), lab.PoolConfig(addrs...))
	cluster.Daemons[0].Start()
	cluster.Daemons[1].Start()
	cluster.WaitSettled()
	lab.Eventually(t, l.Spread(addrs, cluster.Hosts[:2]...))

	client, watcher := l.AddHost("client"), l.Watch()
	var streams []*lab.Stream
	for _, addr := range addrs {
		streams = append(streams, client.Stream(addr))
	}
	randomMoment(time.Second)
	cluster.Start()
	lab.Eventually(t, l.Spread(addrs, cluster.Hosts...))
	return observe(watcher, streams...)
}

// relabel takes the pool's label off the holder's Node, through a real API server.
func relabel(trials int) func(lab.TB) []sample {
	return func(t lab.TB) []sample {
		l := lab.New(t)
		addrs, nodes := l.LAN.VIPs(1), l.AddNodes(3)
		k := l.StartKubernetes()
		k.InstallCRDs(lab.RepoPath(t, "deploy/crds"))
		k.Kubectl("create", "namespace", "holdfast-system")
		k.Apply(lab.Config(lab.Pool{Name: "default", Addrs: addrs, Fields: []string{lab.NoCheck, "nodeSelector: {role: edge}"}}))
		for _, h := range nodes {
			k.AddNode(h, map[string]string{"role": "edge"})
		}
		cluster := l.NewClusterOf(nodes, "--kubeconfig", k.Kubeconfig)
		cluster.Start()
		label := func(h *lab.Host, role string) {
			patch := json.RawMessage(`{"metadata":{"labels":{"role":"` + role + `"}}}`)
			if err := k.Request(http.MethodPatch, "/api/v1/nodes/"+h.Name, patch, nil); err != nil {
				t.Fatalf("%v", err)
			}
		}

		cluster.WaitSettled()
		stream := l.AddHost("client").Stream(addrs[0])
		var samples []sample
		for range trials {
			holder, watcher := l.WaitHolder(addrs[0]), l.Watch()
			randomMoment(holdfast.interval)
			stream.Reset()
			label(holder, "other")
			l.WaitHolder(addrs[0], holder)
			samples = append(samples, observe(watcher, stream))
			label(holder, "edge")
			cluster.WaitSettled()
		}
		return samples
	}
}
