// Package election decides which addresses this node holds.
//
// It is a pure state machine, with no socket, clock or goroutine. The caller
// feeds a Machine everything that has arrived (messages, frames from the link, the
// kernel's state, the config), calls Tick with the time, and carries out the
// Actions. The same inputs always give the same actions.
//
// Safety rests on the wire, not on messages: an address is added only after
// probes for it went unanswered, or when its holder offered it. Messages
// make failover fast and placement even.
//
// An address passes through these files:
//
//	group.go      which members could hold it
//	locate.go     who holds it now
//	bundle.go     which addresses must share its node
//	watch.go      whether that holder's kernel still answers
//	vacancy.go    who takes it when nobody holds it
//	claim.go      holding it: add, renew, restore, release
//	announce.go   telling the link
//	handover.go   planned moves, which placement.go and move.go also ask for
//	succession.go who is next in line
//	contest.go    repair when two nodes hold it
//
// Members are found in discovery.go, talk in session.go and describe themselves in report.go.
// link.go, accusation.go and search.go judge whether links work, and notice when they are mended.
package election
