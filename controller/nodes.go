package controller

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
)

func (c *Controller) watchNodes() *kubeapi.Informer[*corev1.Node] {
	return kubeapi.NewInformer(kubeapi.Source{Client: c.client.Core, Resource: "nodes"}, &corev1.Node{}, kubeapi.Hooks[*corev1.Node]{
		Trim: trimNode,
		Same: func(a, b *corev1.Node) bool {
			return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
				slices.Equal(a.Status.Addresses, b.Status.Addresses) && equality.Semantic.DeepEqual(a.Spec.Taints, b.Spec.Taints)
		},
		OnChange: c.changed,
		OnResult: func(err error) { c.trouble.set(aboutNodes, err) },
	})
}

func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Taints: node.Spec.Taints},
		Status:     corev1.NodeStatus{Addresses: node.Status.Addresses},
	}
	if value, ok := node.Annotations[clusterconfig.DrainAnnotation]; ok {
		trimmed.Annotations = map[string]string{clusterconfig.DrainAnnotation: cmp.Or(value, "true")}
	}
	return trimmed
}

// cachedNodes is nil until the first list.
func (c *Controller) cachedNodes() []clusterconfig.Node {
	objects, synced := c.nodes.Items()
	if !synced {
		return nil
	}
	nodes := make([]clusterconfig.Node, 0, len(objects))
	for _, object := range objects {
		node := clusterconfig.Node{Name: object.Name, Labels: object.Labels, Drain: object.Annotations[clusterconfig.DrainAnnotation]}
		node.IP, node.SecondIP = internalIPs(object)
		for _, t := range object.Spec.Taints {
			taint := clusterconfig.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}
			if t.TimeAdded != nil {
				taint.Added = t.TimeAdded.Time
			}
			node.Taints = append(node.Taints, taint)
		}
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, func(a, b clusterconfig.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// internalIPs returns the first InternalIP of each family that the node has, IPv4 first.
func internalIPs(node *corev1.Node) (first, second netip.Addr) {
	for _, entry := range node.Status.Addresses {
		switch address, err := clusterconfig.ParseIP(entry.Address); {
		case err != nil || entry.Type != corev1.NodeInternalIP:
		case !first.IsValid():
			first = address
		case second.IsValid() || address.Is4() == first.Is4():
		case address.Is4():
			first, second = address, first
		default:
			second = address
		}
	}
	return first, second
}

func (c *Controller) nodeAddresses() map[netip.Addr]string {
	objects, synced := c.nodes.Items()
	if !synced {
		return nil
	}
	owners := map[netip.Addr]string{}
	for _, node := range objects {
		for _, entry := range node.Status.Addresses {
			// The cache has no order, so of two Nodes with one address the lower name is given.
			if address, err := netip.ParseAddr(entry.Address); err == nil && (owners[address] == "" || node.Name < owners[address]) {
				owners[address] = node.Name
			}
		}
	}
	return owners
}
