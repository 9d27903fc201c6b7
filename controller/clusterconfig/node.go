package clusterconfig

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// DrainAnnotation on a Node hands its addresses to other nodes. The value "force"
// also releases those that no other node can take, and "false" does nothing.
const DrainAnnotation = "holdfast.dev/drain"

// Node is what placement needs to know of a node. Its JSON form is stored.
type Node struct {
	Name string `json:"name"`
	// IP is the node's address. If it has one of each family, IP is the IPv4 one and SecondIP the other.
	IP       netip.Addr        `json:"ip,omitzero"`
	SecondIP netip.Addr        `json:"secondIP,omitzero"`
	Labels   map[string]string `json:"labels,omitempty"`
	Taints   []Taint           `json:"taints,omitempty"`
	// Drain is the value of DrainAnnotation, or empty.
	Drain string `json:"drain,omitempty"`
}

// Names returns the nodes' names.
func Names(nodes []Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// IPs returns the node's addresses, at most one of each family.
func (n Node) IPs() []netip.Addr {
	return slices.DeleteFunc([]netip.Addr{n.IP, n.SecondIP}, func(a netip.Addr) bool { return !a.IsValid() })
}

// Taint is a Node's taint.
type Taint struct {
	Key    string             `json:"key"`
	Value  string             `json:"value,omitempty"`
	Effect corev1.TaintEffect `json:"effect"`
	// Added is when tolerationSeconds starts to count.
	Added time.Time `json:"added,omitzero"`
}

// String spells the taint as kubectl does.
func (t Taint) String() string {
	return strings.TrimSuffix(t.Key+"="+t.Value, "=") + ":" + string(t.Effect)
}

// Following returns n with each undated taint dated from when it was first seen.
func (n Node) Following(previous Node, now time.Time) Node {
	n.Taints = slices.Clone(n.Taints)
	for i, taint := range n.Taints {
		if !taint.Added.IsZero() {
			continue
		}
		n.Taints[i].Added = now
		for _, old := range previous.Taints {
			if old.String() == taint.String() && !old.Added.IsZero() {
				n.Taints[i].Added = old.Added
			}
		}
	}
	return n
}

// lacks returns the labels of selector that the node does not have, or "".
func (n Node) lacks(selector map[string]string) string {
	missing := maps.Clone(selector)
	maps.DeleteFunc(missing, func(key, want string) bool {
		got, ok := n.Labels[key]
		return ok && got == want
	})
	return selectorText(missing)
}

func selectorText(selector map[string]string) string {
	pairs := make([]string, 0, len(selector))
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		pairs = append(pairs, key+"="+selector[key])
	}
	return strings.Join(pairs, ",")
}
