// Package clusterconfig turns a ClusterConfig, from a file or from Kubernetes, into the pools that a node serves.
// It has no socket, clock or goroutine.
package clusterconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/vip"
)

const (
	// Name is the one ClusterConfig that counts.
	Name = "main"
	// ControlPlanePool is the pool of the managed virtual IP. MetalK8s allows no workload pool such a name.
	ControlPlanePool = "controlPlane"
	// MaxFileSize is the largest file that Read accepts, in bytes.
	MaxFileSize = 1 << 20
	// MaxAddresses is the most addresses that a config may list and have on loan, over all pools.
	MaxAddresses = 8192
)

// Document is a checked config. Its JSON form is stored and sent to peers. The zero value is no config.
type Document struct {
	Version vip.Version `json:"version"`
	// Spec is the config as written.
	Spec v1alpha1.ClusterConfigSpec `json:"spec"`
	// Pools is what is served: the sound parts of Spec, and whatever Following kept.
	Pools map[string]v1alpha1.VirtualIPPoolSpec `json:"pools,omitempty"`
	// Problems lists the faults in Spec.
	Problems []Problem `json:"problems,omitempty"`
	// Remarks lists the spellings that do in a file, but that the API server would refuse.
	Remarks []Problem `json:"-"`
	// Source is the file that was read, if there was one.
	Source []byte `json:"source,omitempty"`
}

// Following returns d as the successor of the document in force: whatever worked
// there, and would be lost to one of d's Problems, stays until that problem is fixed.
// It fails if d's file is the previous one cut off within a line.
func (d Document) Following(previous Document) (Document, error) {
	cut := len(d.Source) > 0 && len(d.Source) < len(previous.Source) &&
		bytes.HasPrefix(previous.Source, d.Source) && !bytes.HasSuffix(d.Source, []byte("\n"))
	if cut && digest(d.Spec) != digest(previous.Spec) {
		return previous, errors.New("the file is the previous one cut off within a line, so it looks half-written; if it is complete, end it with a newline")
	}
	return d.resolved(previous), nil
}

// Deleted returns the document that follows d once its object is gone.
func (d Document) Deleted() Document {
	version := d.Version
	version.Deleted = true
	return Document{Version: version}
}

// Among returns d with a Problem for each pool whose selector matches none of the cluster's nodes,
// and for each range that would lend a node's address.
func (d Document) Among(nodes []Node) Document {
	d.Problems = slices.DeleteFunc(slices.Clone(d.Problems), func(p Problem) bool { return p.Code == NoMatchingNode || p.Code == NodeAddress })
	pools := d.Spec.WorkloadPlane.VirtualIPPools
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		d.Problems = append(d.Problems, nodesInRanges(name, pools[name], nodes)...)
		selector := pools[name].NodeSelector
		if len(selector) > 0 && !slices.ContainsFunc(nodes, func(n Node) bool { return n.lacks(selector) == "" }) {
			d.Problems = append(d.Problems, Problem{
				Code: NoMatchingNode, Pool: name, Field: poolField(name) + ".nodeSelector",
				Value: selectorText(selector), Message: "matches no node; label a node or correct the selector",
			})
		}
	}
	return d
}

// Addresses returns every address that is served, in order, but for Services'.
func (d Document) Addresses() []netip.Addr {
	var all []netip.Addr
	for _, pool := range d.Pools {
		all = append(all, usableAddresses(pool.Addresses)...)
	}
	slices.SortFunc(all, netip.Addr.Compare)
	return all
}

// Encode returns the form that Decode reads.
func (d Document) Encode() []byte {
	data, _ := json.Marshal(d) // strings, numbers, slices and maps cannot fail
	return data
}

// Decode reads what Encode wrote, in this release or another.
func Decode(data []byte) (Document, error) {
	var d Document
	if err := json.Unmarshal(data, &d); err != nil {
		return Document{}, fmt.Errorf("decoding a config: %w", err)
	}
	if d.Version == (vip.Version{}) {
		return Document{}, errors.New("decoding a config: it has no version")
	}
	return d, nil
}
