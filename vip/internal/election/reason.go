package election

// Reason is why a node took or gave up an address. Reasons appear in logs, status, Events and metrics.
type Reason string

// Reasons for taking an address.
const (
	ReasonPlaced     Reason = "placed"      // nobody held it
	ReasonAdopted    Reason = "adopted"     // an earlier process left it on this node
	ReasonFailover   Reason = "failover"    // its holder stopped answering
	ReasonReleased   Reason = "released"    // its holder dropped it without a handover
	ReasonFreed      Reason = "freed"       // a host that is no member stopped using it
	ReasonRebalance  Reason = "rebalance"   // its holder had more than its share
	ReasonPreferred  Reason = "preferred"   // the pool prefers its new holder
	ReasonMoved      Reason = "moved"       // an operator chose its new holder
	ReasonTogether   Reason = "together"    // it must share a node with other addresses
	ReasonShutdown   Reason = "shutdown"    // its holder was asked to stop
	ReasonUnhealthy  Reason = "unhealthy"   // its holder's check failed
	ReasonIneligible Reason = "ineligible"  // its holder no longer suited the pool
	ReasonDrained    Reason = "drained"     // its holder was drained
	ReasonLinkFailed Reason = "link-failed" // its holder could not be reached on the address's link
)

// Reasons that only ever explain giving an address up.
const (
	ReasonRemoved  Reason = "removed"  // it left the config
	ReasonConflict Reason = "conflict" // a rival had the better claim
	ReasonLapsed   Reason = "lapsed"   // its lifetime ran out while the daemon was stalled
	ReasonRejected Reason = "rejected" // the kernel would not add it
)
