package vip

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

const (
	moveRetry    = 50 * time.Millisecond
	movePatience = 10 * time.Second
)

// Move hands an address, and any that are bundled with it, to a node, where it stays until
// that node has to give it up. An empty node ends that. Any member may be asked.
// Move returns once the node holds the address, or with the reason why it cannot.
func (k *Keeper) Move(ctx context.Context, address netip.Addr, node string) error {
	type progress struct {
		outcome election.MoveOutcome
		view    election.AddressView
	}
	retry := time.NewTicker(moveRetry)
	defer retry.Stop()
	for range movePatience / moveRetry {
		p, err := ask(ctx, k, func(l *loop) (p progress) {
			p.outcome, p.view = l.machine.Move(l.now(), address, node)
			return p
		})
		if err != nil {
			return err
		}
		if p.outcome != election.MoveUnderWay {
			return refusal(p.outcome, address, node, p.view)
		}
		select {
		case <-retry.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return fmt.Errorf("the holder of %s has not done it within %s; the logs of both nodes say why", address, movePatience)
}

func refusal(outcome election.MoveOutcome, address netip.Addr, node string, a election.AddressView) error {
	switch outcome {
	case election.MoveUnknownAddress:
		return fmt.Errorf("%s is in no pool", address)
	case election.MoveUnknownNode:
		return fmt.Errorf("no member is named %q", node)
	case election.MoveNodeAbsent:
		return fmt.Errorf("node %s cannot hold %s: it has left or is unreachable", node, address)
	case election.MoveBarred:
		return fmt.Errorf("node %s cannot hold %s: %s", node, a.Addr, whyBarred(a))
	case election.MoveOutranked:
		return fmt.Errorf("node %s cannot hold %s: %s", node, a.Addr, whyOutranked(a))
	case election.MoveNotHeld:
		_, detail := stateOf(a)
		return fmt.Errorf("no node holds %s: %s", a.Addr, detail)
	case election.MoveHolderAbsent:
		return fmt.Errorf("node %s holds %s, but its daemon is unreachable from here", a.Holder, a.Addr)
	case election.MoveUnderWay, election.MoveDone:
	}
	return nil
}

func whyOutranked(a election.AddressView) string {
	switch a.Pool.Health {
	case Unhealthy:
		return "its check fails, and another node's does not"
	case Checking:
		return "its check has no verdict yet"
	default:
		return "the other nodes do not reach it on the address's link"
	}
}
