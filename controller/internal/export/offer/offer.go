// Package offer is what one cluster tells the others about one export, and how the offers of a service combine.
package offer

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Label marks the ConfigMaps that hold offers. Its value is the Front.
	Label = "holdfast.dev/offer"
	// field has the format's version in its name. An offer may gain fields within a version.
	field = "offer.v1.json"
	// maxSize is what the API server accepts in a ConfigMap, less some room.
	maxSize = 1000 << 10
)

// Front is a kind of ServiceExport, and the name of its controller.
type Front string

// The fronts.
const (
	MCS       Front = "mcs"
	KubeSlice Front = "kubeslice"
)

// ID names a service in every cluster.
type ID struct {
	Front     Front  `json:"front"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Offer is one cluster's export. Once it is shared, it must not be changed.
type Offer struct {
	ID
	// Cluster is never taken from the offer's text.
	Cluster string `json:"-"`
	// Created is when the export was created, in Unix seconds.
	Created int64  `json:"created"`
	Slice   string `json:"slice,omitempty"`
	Terms
	Groups []Group `json:"groups,omitempty"`
}

// Terms are what the exports of one service should agree on.
type Terms struct {
	Headless            bool                                `json:"headless,omitempty"`
	Ports               []Port                              `json:"ports,omitempty"`
	Families            []corev1.IPFamily                   `json:"families,omitempty"`
	Affinity            corev1.ServiceAffinity              `json:"affinity,omitempty"`
	AffinitySeconds     int32                               `json:"affinitySeconds,omitempty"`
	TrafficPolicy       corev1.ServiceInternalTrafficPolicy `json:"trafficPolicy,omitempty"`
	TrafficDistribution string                              `json:"trafficDistribution,omitempty"`
	Labels              map[string]string                   `json:"labels,omitempty"`
	Annotations         map[string]string                   `json:"annotations,omitempty"`
}

// Socket is a port as clients reach it.
type Socket struct {
	Protocol corev1.Protocol `json:"protocol"`
	Number   int32           `json:"port"`
}

// Port is a port of the service.
type Port struct {
	Name string `json:"name,omitempty"`
	Socket
	AppProtocol string `json:"appProtocol,omitempty"`
}

// Route leads a port of the service to one of its endpoints.
type Route struct {
	Socket
	Target int32 `json:"target"`
}

// Group is the endpoints of one family that have the same routes.
type Group struct {
	Family    corev1.IPFamily `json:"family"`
	Routes    []Route         `json:"routes,omitempty"`
	Endpoints []Endpoint      `json:"endpoints,omitempty"`
}

// Endpoint is one address of a pod.
type Endpoint struct {
	Address netip.Addr `json:"address"`
	// Host is the endpoint's own name in DNS, before the cluster id. It may be empty, or have dots.
	Host        string `json:"host,omitempty"`
	Ready       bool   `json:"ready,omitempty"`
	Serving     bool   `json:"serving,omitempty"`
	Terminating bool   `json:"terminating,omitempty"`
	Zone        string `json:"zone,omitempty"`
	// Node means nothing in another cluster.
	Node string `json:"-"`
}

// Key is equal for groups that have the same family and routes.
func (g Group) Key() string { return fmt.Sprint(g.Family, g.Routes) }

// Normalize gives equal offers equal text: it joins groups that are alike, sorts, and drops repeats.
// Of an endpoint that is listed twice, as one may be while it moves between slices, the ready copy stays.
func (o *Offer) Normalize() {
	joined := map[string]Group{}
	for _, g := range o.Groups {
		slices.SortFunc(g.Routes, func(a, b Route) int {
			return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Protocol, b.Protocol))
		})
		if key := g.Key(); len(g.Endpoints) > 0 {
			g.Endpoints = append(joined[key].Endpoints, g.Endpoints...)
			joined[key] = g
		}
	}
	o.Groups = nil
	for _, g := range joined {
		slices.SortFunc(g.Endpoints, compareEndpoints)
		g.Endpoints = slices.CompactFunc(g.Endpoints, func(a, b Endpoint) bool { return a.Address == b.Address && a.Host == b.Host })
		o.Groups = append(o.Groups, g)
	}
	slices.SortFunc(o.Groups, func(a, b Group) int { return cmp.Compare(a.Key(), b.Key()) })
}

func compareEndpoints(a, b Endpoint) int {
	if order := cmp.Or(a.Address.Compare(b.Address), cmp.Compare(a.Host, b.Host)); order != 0 {
		return order
	}
	rest := func(e Endpoint) string { return fmt.Sprint(!e.Ready, !e.Serving, e.Terminating, e.Zone, e.Node) }
	return cmp.Compare(rest(a), rest(b))
}

// Digest is short, and differs for each ID.
func (id ID) Digest() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, id.Front, "/", id.Namespace, "/", id.Name)))
}

// Label returns as much of the name as fits into a DNS label beside a digest.
func (id ID) Label() string { return fmt.Sprintf("%.30s", strings.ReplaceAll(id.Name, ".", "-")) }

// ObjectName is that of the ConfigMap.
func (id ID) ObjectName() string { return "export-" + id.Label() + "-" + id.Digest() }

// ConfigMap returns the offer as peers read it, and how many endpoints it had no room for.
func (o *Offer) ConfigMap(namespace string) (object *corev1.ConfigMap, omitted int) {
	fitting := *o
	fitting.Groups = slices.Clone(o.Groups)
	text := fitting.Text()
	for len(text) > maxSize {
		before := omitted
		for i := range fitting.Groups {
			g := &fitting.Groups[i]
			keep := len(g.Endpoints) * 19 / 20
			g.Endpoints, omitted = g.Endpoints[:keep], omitted+len(g.Endpoints)-keep
		}
		if text = fitting.Text(); omitted == before {
			break // the API server will say that it is too large
		}
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: o.ObjectName(), Labels: map[string]string{Label: string(o.Front)}},
		Data:       map[string]string{field: text},
	}, omitted
}

// Text is what Parse reads.
func (o *Offer) Text() string {
	text, _ := json.Marshal(o) // every field encodes
	return string(text)
}

// Parse reads and checks an offer of a cluster. Its errors quote nothing of the text.
func Parse(cluster, text string) (*Offer, error) {
	o := &Offer{Cluster: cluster}
	if json.Unmarshal([]byte(text), o) != nil {
		return nil, errors.New("it is not an offer in JSON")
	}
	if err := o.Check(); err != nil {
		return nil, err
	}
	return o, nil
}

// FromConfigMap is Parse for the object that ConfigMap made.
func FromConfigMap(cluster string, object *corev1.ConfigMap) (*Offer, error) {
	o, err := Parse(cluster, object.Data[field])
	if err != nil {
		return nil, err
	}
	if o.ObjectName() != object.Name {
		return nil, errors.New("it has the name of another service's offer")
	}
	o.Normalize()
	return o, nil
}
