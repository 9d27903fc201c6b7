package vip

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"
)

// Defaults for Options.
const (
	DefaultHeartbeat       = 100 * time.Millisecond
	DefaultAddressLifetime = 10 * time.Second
	DefaultRebalanceDelay  = 15 * time.Second
	DefaultARPRate         = 5000
	DefaultGossipPort      = 7948
	DefaultClusterName     = "default"
)

// Options are fixed for the life of a Keeper.
type Options struct {
	Node        string
	ClusterName string
	// Bind is where gossip and heartbeats listen, over UDP and TCP.
	Bind netip.AddrPort
	// Keys encrypt all messages; the first is used to send. Without any, the node runs alone and Bind is unused.
	Keys []Key
	// Seeds are where peers may be found. They may include this node and dead ones.
	Seeds []netip.AddrPort

	Heartbeat       time.Duration
	AddressLifetime time.Duration
	RebalanceDelay  time.Duration
	ARPArbiter      bool
	// ARPRate caps the frames of ARP and neighbour discovery sent in any second.
	ARPRate int

	// Memory is what the previous process on this node last saved.
	Memory Memory
	Log    *slog.Logger

	// The callbacks are optional. They run on the failover path and must not block or call the Keeper.

	// OnChange says that Status or Memory may have changed.
	OnChange func()
	// OnMove reports each change of holder.
	OnMove func(Move)
	// OnNewerConfig delivers a peer's Config.Document whose version is After ours.
	// New claims wait, for a bounded time, until it comes back through Configure.
	OnNewerConfig func(version Version, document []byte)
}

// Validate names the first setting that cannot work, by its flag.
func (o Options) Validate() error {
	switch {
	case o.Node == "" || len(o.Node) > 253:
		return fmt.Errorf("--node-name %q: must have 1 to 253 characters", o.Node)
	case o.ClusterName == "" || len(o.ClusterName) > 255:
		return fmt.Errorf("--cluster-name %q: must have 1 to 255 characters", o.ClusterName)
	case o.Heartbeat < 5*time.Millisecond || o.Heartbeat > 10*time.Second:
		return fmt.Errorf("--heartbeat %s: must be between 5ms and 10s", o.Heartbeat)
	case o.AddressLifetime < 2*time.Second || o.AddressLifetime > time.Hour || o.AddressLifetime%time.Second != 0:
		return fmt.Errorf("--address-lifetime %s: must be whole seconds, between 2s and 1h", o.AddressLifetime)
	case o.RebalanceDelay < 0:
		return fmt.Errorf("--rebalance-delay %s: must not be negative", o.RebalanceDelay)
	case o.ARPRate < 10:
		return fmt.Errorf("--arp-rate %d: must be at least 10 frames a second", o.ARPRate)
	}
	return nil
}

// Causes, for context.WithCancelCause, that change how Run ends. Any other cause hands the addresses over.
var (
	// ErrDetach leaves the addresses and the membership as they are, for another process to adopt.
	ErrDetach = errors.New("replaced by another process")
	// ErrRelease hands over what it can and removes the rest.
	ErrRelease = errors.New("releasing all addresses")
)
