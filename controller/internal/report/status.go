package report

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/vip"
)

// The original's condition types. All but Ready are a subject and a suffix.
const (
	ready             = "Ready"
	configured        = "Configured"
	ingressSubject    = "ControlPlaneIngress"
	managedSubject    = "ControlPlaneIngressVirtualIP"
	workloadSubject   = "WorkloadPlaneVirtualIPPool"
	reasonInvalidSpec = "InvalidSpec"
	reasonNoBootstrap = "BootstrapRetrievingError"

	bootstrapLabel = "node-role.kubernetes.io/bootstrap"
)

// verdict is a condition without its type and times.
type verdict struct {
	status          metav1.ConditionStatus
	reason, message string
}

func yes(reason, message string) verdict { return verdict{metav1.ConditionTrue, reason, message} }
func no(reason, message string) verdict  { return verdict{metav1.ConditionFalse, reason, message} }

func (v verdict) ok() bool { return v.status == metav1.ConditionTrue }

func set(status *v1alpha1.ClusterConfigStatus, generation int64, kind string, v verdict) {
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: kind, Status: v.status, Reason: v.reason, Message: v.message, ObservedGeneration: generation,
	})
}

// ignoredStatus is the status of a ClusterConfig other than main.
func ignoredStatus(object *v1alpha1.ClusterConfig) v1alpha1.ClusterConfigStatus {
	status := *object.Status.DeepCopy()
	set(&status, object.Generation, ready, no("Ignored", `Only the ClusterConfig named "main" counts; move this one's settings there.`))
	return status
}

// plane is the control plane's or the workloads' part of the config.
type plane struct {
	current  bool // the addresses' states answer to this generation
	problems []string
	// remarks are worth a look, but no fault.
	remarks   []string
	addresses []vip.AddressStatus
}

// mainStatus is the status that main should have, given what this node sees.
func mainStatus(object *v1alpha1.ClusterConfig, nodes []clusterconfig.Node, view vip.Status) v1alpha1.ClusterConfigStatus {
	document := clusterconfig.FromObject(object).Among(nodes)
	current := view.Version.UID == document.Version.UID && view.Version.Generation == object.Generation && !view.Version.Deleted
	addresses := withUnseen(view.Addresses, document)
	managed, workload := plane{current: current}, plane{current: current, remarks: document.UnknownPreferred(clusterconfig.Names(nodes))}
	for _, address := range addresses {
		if address.Pool == clusterconfig.ControlPlanePool {
			managed.addresses = append(managed.addresses, address)
		} else {
			workload.addresses = append(workload.addresses, address)
		}
	}
	var problems, ingressProblems []string
	for _, p := range document.Problems {
		problems = append(problems, p.String())
		switch {
		case p.Pool == clusterconfig.ControlPlanePool:
			managed.problems = append(managed.problems, p.String())
		case strings.HasPrefix(p.Field, "spec.controlPlane"):
			ingressProblems = append(ingressProblems, p.String())
		default:
			workload.problems = append(workload.problems, p.String())
		}
	}

	status := *object.Status.DeepCopy()
	status.Pools = pools(addresses)
	put := func(kind string, v verdict) { set(&status, object.Generation, kind, v) }

	switch all := (plane{current: current, addresses: addresses}).ready(); {
	case len(problems) > 0:
		put(ready, no(reasonInvalidSpec, summary(problems)))
	case !all.ok():
		put(ready, no("Reconciling", all.message))
	default:
		put(ready, all)
	}

	if len(ingressProblems) > 0 {
		put(ingressSubject+configured, no(reasonInvalidSpec, summary(ingressProblems)))
	} else {
		put(ingressSubject+configured, chooseIngress(&status.ControlPlane.Ingress, object.Spec.ControlPlane.Ingress, managed, nodes))
	}

	if object.Spec.ControlPlane.Ingress.ManagedVirtualIP == nil {
		none := no("NoVIP", "No managed virtual IP is set.")
		put(managedSubject+configured, none)
		put(managedSubject+ready, none)
	} else {
		put(managedSubject+configured, managed.configured())
		put(managedSubject+ready, managed.ready())
	}

	if len(object.Spec.WorkloadPlane.VirtualIPPools) == 0 && len(workload.problems) == 0 {
		put(workloadSubject+configured, yes("NoPools", "No pool is defined."))
		meta.RemoveStatusCondition(&status.Conditions, workloadSubject+ready)
	} else {
		put(workloadSubject+configured, workload.configured())
		put(workloadSubject+ready, workload.ready())
	}
	return status
}

// withUnseen adds the document's addresses that the view lacks, as pending, and sorts them all.
// It leaves out Services' addresses, which come and go and have a status of their own.
func withUnseen(view []vip.AddressStatus, document clusterconfig.Document) []vip.AddressStatus {
	seen := make(map[netip.Addr]bool, len(view))
	for _, address := range view {
		seen[address.Address] = true
	}
	lenders := document.Lenders() // with keepTogether, what is lent has no pool of its own
	all := slices.DeleteFunc(slices.Clone(view), func(a vip.AddressStatus) bool {
		return clusterconfig.IsServicePool(a.Pool) || lenders.Of(a.Address) != ""
	})
	for name, pool := range document.Pools {
		for _, text := range pool.Addresses {
			if address, err := netip.ParseAddr(text); err == nil && !seen[address] {
				all = append(all, vip.AddressStatus{Address: address, Pool: name, State: vip.StatePending})
			}
		}
	}
	slices.SortFunc(all, func(a, b vip.AddressStatus) int { return a.Address.Compare(b.Address) })
	return all
}

func (p plane) configured() verdict {
	faults := slices.Clone(p.problems)
	for _, address := range p.addresses {
		if p.current && address.State == vip.StateRefused {
			faults = append(faults, describe(address))
		}
	}
	if len(faults) > 0 {
		return no(reasonInvalidSpec, summary(faults))
	}
	return yes(configured, summary(append([]string{"The spec is valid."}, p.remarks...)))
}

func (p plane) ready() verdict {
	if !p.current {
		return no("PoolNotUpToDate", "The latest spec is not in force yet.")
	}
	var waiting []string
	for _, address := range p.addresses {
		if address.State != vip.StateHeld {
			waiting = append(waiting, describe(address))
		}
	}
	if faults := slices.Concat(p.problems, waiting); len(faults) > 0 {
		return no("PoolNotReady", summary(faults))
	}
	return yes(ready, "Every address is held.")
}

func describe(address vip.AddressStatus) string {
	text := fmt.Sprintf("%s: %q is not held (%s)", clusterconfig.AddressesField(address.Pool), address.Address, address.State)
	if address.Detail != "" {
		text += ": " + address.Detail
	}
	return text
}

// summary keeps a message readable, and far below the schema's limit.
func summary(lines []string) string {
	const most = 10
	if len(lines) > most {
		lines = append(lines[:most:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return strings.Join(lines, "\n")
}

// canonical gives all spellings of an address one text.
func canonical(text string) string {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.String()
	}
	return text
}

// chooseIngress sets the control plane's address, or leaves the old one while a managed virtual IP is not up.
func chooseIngress(status *v1alpha1.IngressStatus, spec v1alpha1.IngressSpec, managed plane, nodes []clusterconfig.Node) verdict {
	use := func(address, source string) verdict {
		address = canonical(address)
		*status = v1alpha1.IngressStatus{IP: address, Endpoint: "https://" + net.JoinHostPort(address, strconv.Itoa(clusterconfig.ControlPlanePort))}
		return yes(configured, "The ingress is reached at "+source+".")
	}
	switch {
	case spec.ManagedVirtualIP != nil && (managed.ready().ok() || status.IP == canonical(spec.ManagedVirtualIP.Address)):
		return use(spec.ManagedVirtualIP.Address, "the managed virtual IP")
	case spec.ManagedVirtualIP != nil:
		return no("PoolNotReady", "The managed virtual IP is reported once it is held.")
	case spec.ExternalIP != nil:
		return use(spec.ExternalIP.Address, "the external IP")
	}

	bootstrap := bootstrapNodes(nodes)
	*status = v1alpha1.IngressStatus{}
	switch {
	case len(bootstrap) != 1:
		return verdict{metav1.ConditionUnknown, reasonNoBootstrap, fmt.Sprintf(
			"Neither managedVirtualIP nor externalIP is set, and %d nodes have the label %s, not one. Pools are not affected.", len(bootstrap), bootstrapLabel)}
	case !bootstrap[0].IP.IsValid():
		return verdict{metav1.ConditionUnknown, "BootstrapIPRetrievingError", "The bootstrap node " + bootstrap[0].Name + " has no InternalIP that the status can hold."}
	}
	return use(bootstrap[0].IP.String(), "the bootstrap node's address")
}

func bootstrapNodes(nodes []clusterconfig.Node) []clusterconfig.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n clusterconfig.Node) bool {
		value, labelled := n.Labels[bootstrapLabel]
		return !labelled || value != ""
	})
}

// pools groups the addresses. It lists only the pools' names if more would not fit in etcd.
func pools(addresses []vip.AddressStatus) []v1alpha1.PoolStatus {
	const perAddress, room = 45, 900_000
	size := 0
	byName := map[string]v1alpha1.PoolStatus{}
	for _, address := range addresses {
		size += perAddress + len(address.Address.String()) + len(address.Holder)
		pool := byName[address.Pool]
		pool.Name = address.Pool
		pool.Addresses = append(pool.Addresses, v1alpha1.AddressStatus{
			Address: address.Address.String(), State: string(address.State), Holder: address.Holder,
		})
		byName[address.Pool] = pool
	}
	list := slices.SortedFunc(maps.Values(byName), func(a, b v1alpha1.PoolStatus) int { return cmp.Compare(a.Name, b.Name) })
	if size > room {
		for i := range list {
			list[i].Addresses = nil
		}
	}
	return list
}
