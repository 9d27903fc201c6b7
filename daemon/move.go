package daemon

import (
	"context"
	"fmt"
	"net/netip"
)

// move passes a choice of holder, or with no node its end, to the keeper.
func (s *session) move(ctx context.Context, text, node string) error {
	address, err := netip.ParseAddr(text)
	if err != nil {
		return fmt.Errorf("%q is not an IP address", text)
	}
	keeper := s.running.Load()
	if keeper == nil {
		return errWaiting
	}
	if err := keeper.Move(ctx, address, node); err != nil {
		return err
	}
	s.log.Info("choice of holder changed", "address", address, "node", node, "reason", "asked by holdfast move")
	return nil
}
