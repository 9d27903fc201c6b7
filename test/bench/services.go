package main

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	servicesPath = "/api/v1/namespaces/default/services"
	ourClass     = `"type":"LoadBalancer","loadBalancerClass":"holdfast.dev/vip",`
)

func serviceRows(s settings) []row {
	only := func(session func(lab.TB) []sample) []series {
		return []series{{label: holdfast.String(), company: alone, session: session}}
	}
	return []row{{
		name: "service-arp", event: "A LoadBalancer Service is created",
		show: []metric{firstAnswer}, series: only(firstARP(3 * s.trials)), targets: []target{medianAtMost(firstAnswer, 100)},
	}, {
		name: "service-thousand", event: "1,000 Services are created",
		show: []metric{allCreated, allAssigned, allHeld}, series: only(manyServices(1000)),
		targets: []target{atMost(allAssigned, 30), never("no address given twice", doubled)},
	}, {
		name: "service-memory", event: "5,000 pods behind 500 Services; per node without the Lease",
		show: []metric{resident}, series: only(crowdedCluster(500, 10)), targets: []target{atMost(resident, 50)},
	}}
}

// lender is three nodes under the manifest's rights, with a pool that lends addresses.
type lender struct {
	admin
	lab     *lab.Lab
	cluster *lab.Cluster
	addrs   []netip.Addr
}

func startLender(t lab.TB, addresses int) *lender {
	l := lab.NewOn(t, lab.LargeSubnet)
	nodes := l.AddNodes(3)
	k := l.StartKubernetes("--service-cluster-ip-range", "10.96.0.0/16")
	s := &lender{admin: newAdmin(t, k), lab: l, addrs: l.LAN.VIPs(addresses)}

	k.InstallCRDs(lab.RepoPath(t, "deploy/crds"))
	k.Kubectl("apply", "-f", lab.RepoPath(t, "deploy/holdfast.yaml"))
	k.Apply(fmt.Sprintf("%sspec: {workloadPlane: {virtualIPPools: {default: {serviceAddresses: [%s-%s]}}}}",
		lab.ConfigHeader, s.addrs[0], s.addrs[addresses-1]))
	for _, h := range nodes {
		k.AddNode(h, nil)
	}
	s.cluster = l.NewClusterOf(nodes, "--kubeconfig", k.ServiceAccountKubeconfig("holdfast-system", "holdfast", k.Endpoint), "--dns-listen=:5353")
	s.cluster.Start()
	for _, d := range s.cluster.Daemons {
		d.WaitStatus(func(status lab.Status) error {
			if status.Alive() != len(nodes) {
				return fmt.Errorf("%s hears only %v", d.Host, status.Members)
			}
			return nil
		})
	}
	k.Kubectl("wait", "--for=condition=Ready", "clusterconfig/main")
	return s
}

func serviceJSON(i int, fields string) string {
	return fmt.Sprintf(`{"metadata":{"name":"app-%d"},"spec":{%s"selector":{"app":"app-%[1]d"},"ports":[{"port":80}]}}`, i, fields)
}

// firstARP has a client ask every millisecond for the address that the next Service will get.
func firstARP(trials int) func(lab.TB) []sample {
	return func(t lab.TB) (samples []sample) {
		s := startLender(t, trials)
		leg := s.lab.AddHost("client").Legs[0]
		for i, addr := range s.addrs {
			sniffer, created := leg.Sniff(), make(chan error, 1)
			randomMoment(holdfast.interval)
			start, took := time.Now(), endless
			go func() { created <- s.post(servicesPath, serviceJSON(i, ourClass)) }()
			for took == endless && time.Since(start) < recovery {
				leg.Ask(addr)
				time.Sleep(time.Millisecond)
				frames := sniffer.Frames()
				if at := slices.IndexFunc(frames, func(f lab.Frame) bool {
					return f.Kind == lab.Answer && f.Addr == addr
				}); at >= 0 {
					took = ms(frames[at].Time.Sub(start))
				}
			}
			sniffer.Close()
			s.must(<-created)
			samples = append(samples, sample{firstAnswer: took})
		}
		return samples
	}
}

// manyServices times from the first request, so the API server's own work counts.
func manyServices(count int) func(lab.TB) []sample {
	return func(t lab.TB) []sample {
		s := startLender(t, count)
		start := time.Now()
		s.postMany(servicesPath, count, func(i int) string { return serviceJSON(i, ourClass) })
		result := sample{allCreated: time.Since(start).Seconds(), allAssigned: endless, allHeld: endless}
		for result[allAssigned] == endless && time.Since(start) < 2*time.Minute {
			var list corev1.ServiceList
			s.must(s.api.Get(servicesPath, &list))
			assigned, distinct := 0, map[string]bool{}
			for _, service := range list.Items {
				for _, ingress := range service.Status.LoadBalancer.Ingress {
					assigned++
					distinct[ingress.IP] = true
				}
			}
			if result[doubled] += float64(assigned - len(distinct)); assigned == count {
				result[allAssigned] = time.Since(start).Seconds()
			} else {
				time.Sleep(time.Second) // a list of them all is costly
			}
		}
		if lab.Poll(recovery, func() error {
			if len(s.lab.Placement()) < count {
				return errors.New("not all addresses are held")
			}
			return nil
		}) == nil {
			result[allHeld] = time.Since(start).Seconds()
		}
		return []sample{result}
	}
}

func podJSON(i, app int, node *lab.Host) string {
	return fmt.Sprintf(`{"metadata":{"name":"pod-%d","labels":{"app":"app-%d"}},
		"spec":{"nodeName":%q,"containers":[{"name":"app","image":"localhost/app:1","ports":[{"containerPort":80}]}]}}`, i, app, node.Name)
}

func sliceJSON(app, pods int, nodes []*lab.Host) string {
	var endpoints []string
	for i := app * pods; i < (app+1)*pods; i++ {
		endpoints = append(endpoints, fmt.Sprintf(`{"addresses":["10.244.%d.%d"],"nodeName":%q,"conditions":{"ready":true,"serving":true},
			"targetRef":{"kind":"Pod","namespace":"default","name":"pod-%d"}}`, i/250, 1+i%250, nodes[i%len(nodes)].Name, i))
	}
	return fmt.Sprintf(`{"metadata":{"name":"app-%d","labels":{"kubernetes.io/service-name":"app-%[1]d"}},
		"addressType":"IPv4","ports":[{"port":80}],"endpoints":[%s]}`, app, strings.Join(endpoints, ","))
}

// crowdedCluster takes each node's highest resident size: once as it has watched the cluster fill, and once after a restart.
// Every tenth Service is a Local LoadBalancer, so the nodes follow all EndpointSlices.
func crowdedCluster(services, podsEach int) func(lab.TB) []sample {
	return func(t lab.TB) (samples []sample) {
		s := startLender(t, services/10)
		nodes := s.cluster.Hosts
		s.must(s.post("/api/v1/namespaces/default/serviceaccounts", `{"metadata":{"name":"default"}}`))
		s.postMany(servicesPath, services, func(i int) string {
			if i%10 == 0 {
				return serviceJSON(i, ourClass+`"externalTrafficPolicy":"Local",`)
			}
			return serviceJSON(i, "")
		})
		s.postMany("/api/v1/namespaces/default/pods", services*podsEach, func(i int) string { return podJSON(i, i/podsEach, nodes[i%len(nodes)]) })
		s.postMany("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", services, func(i int) string { return sliceJSON(i, podsEach, nodes) })
		for _, addr := range s.addrs {
			s.lab.WaitHolder(addr)
		}

		holder := func() string {
			return s.api.Kubectl("get", "lease", "holdfast", "--namespace=holdfast-system", "--output=jsonpath={.spec.holderIdentity}")
		}
		leader := holder()
		others := slices.DeleteFunc(slices.Clone(s.cluster.Daemons), func(d *lab.Daemon) bool { return d.Host.Name == leader })
		for _, restart := range []bool{false, true} {
			peaks := make([]int, len(others))
			for _, d := range others {
				if restart {
					d.Restart()
				}
			}
			for range 50 {
				time.Sleep(100 * time.Millisecond)
				for i, d := range others {
					peaks[i] = max(peaks[i], d.Usage().ResidentBytes)
				}
			}
			for _, peak := range peaks {
				samples = append(samples, sample{resident: float64(peak) / (1 << 20)})
			}
		}
		if now := holder(); now != leader {
			t.Fatalf("the Lease went from %s to %s", leader, now)
		}
		return samples
	}
}
