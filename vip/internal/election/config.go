package election

import (
	"cmp"
	"net/netip"
)

// Config is the addresses to keep, and this node's standing in each pool.
type Config struct {
	Version Version
	// Document is the text that Pools came from. It is opaque here, and is
	// handed to peers whose Version is older.
	Document []byte
	Pools    []Pool
	// NodeAddresses names the node that owns each address. These are never
	// claimed for the first time.
	NodeAddresses map[netip.Addr]string
}

// Pool is a set of addresses that are spread over the same nodes.
type Pool struct {
	Name string
	// Addresses may be of both families, and appear in one pool only.
	Addresses []netip.Addr
	// Bundles are disjoint sets of the Addresses. Those of one set share a node.
	Bundles [][]netip.Addr
	// Interface limits the links that may carry the addresses. It is a name or a pattern of path.Match.
	Interface string
	// Preferred names the nodes that get every address, first choice first.
	Preferred []string
	// Sticky leaves a working address where it is, however uneven the pool and whoever is Preferred.
	Sticky bool
	// HealthRequired withdraws the addresses from an Unhealthy node even if no other can take them.
	HealthRequired bool

	Fit Fit
	// Why explains, in a few words, a Fit other than Eligible.
	Why    string
	Health Health
}

// Fit says whether this node may hold a pool's addresses. The values are part of the wire format.
type Fit uint8

const (
	// Excluded nodes hand their addresses over, or release them.
	Excluded Fit = iota
	// Drained nodes take nothing, and keep only what no other node can take.
	Drained
	// Tainted nodes are like Drained ones, but do not trade a passing check for a failing one.
	Tainted
	// Eligible nodes take their share.
	Eligible
)

// Health is the verdict of a pool's check on this node. The values are part of the wire format.
type Health uint8

const (
	// Unhealthy nodes hold addresses only when no node is healthy.
	Unhealthy Health = iota
	// Checking nodes have no verdict yet, and keep what they hold.
	Checking
	// Healthy also stands for a pool without a check.
	Healthy
)

// Version identifies a config. One from Kubernetes has a UID and an order; one from a file has only a Digest.
type Version struct {
	// Epoch grows when the API server is confirmed to have gone back, as after a restore from backup.
	Epoch uint64 `json:"epoch,omitempty" cbor:"1,keyasint,omitempty"`
	// Created is the object's creation time in Unix seconds. It orders an object after one it replaced.
	Created    int64  `json:"created,omitempty" cbor:"2,keyasint,omitempty"`
	UID        string `json:"uid,omitempty" cbor:"3,keyasint,omitempty"`
	Generation int64  `json:"generation,omitempty" cbor:"4,keyasint,omitempty"`
	Deleted    bool   `json:"deleted,omitempty" cbor:"5,keyasint,omitempty"`
	Digest     string `json:"digest,omitempty" cbor:"6,keyasint,omitempty"`
}

// After reports whether v replaces other. Files have no order, so it is false if either is one.
func (v Version) After(other Version) bool {
	if v.UID == "" || other.Digest != "" {
		return false
	}
	return cmp.Or(
		cmp.Compare(v.Epoch, other.Epoch),
		cmp.Compare(v.Created, other.Created),
		cmp.Compare(v.UID, other.UID),
		compareBool(v.Deleted, other.Deleted),
		cmp.Compare(v.Generation, other.Generation),
	) > 0
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
