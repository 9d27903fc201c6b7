package vip

import "holdfast.dev/holdfast/vip/internal/election"

type (
	// Config is the addresses to keep, and this node's standing in each pool.
	Config = election.Config
	// Pool is a set of addresses that are spread over the same nodes.
	Pool = election.Pool
	// Version identifies a config, so that nodes can tell who has the newer one.
	Version = election.Version
	// Fit says whether this node may hold a pool's addresses.
	Fit = election.Fit
	// Health is the verdict of a pool's check on this node.
	Health = election.Health
)

// The values of Fit, from worst to best.
const (
	Excluded = election.Excluded // selector, NoExecute taint or forced drain
	Drained  = election.Drained
	Tainted  = election.Tainted // NoSchedule taint
	Eligible = election.Eligible
)

// The values of Health, from worst to best.
const (
	Unhealthy = election.Unhealthy
	Checking  = election.Checking
	Healthy   = election.Healthy
)
