package vip

import (
	"context"
	"errors"
	"net/netip"
)

// Move gives an address, and any that are bundled with it, to a node, and keeps it there while that node is eligible.
// An empty node undoes that. Any member may be asked. Move returns once the choice is made, or with the reason
// why the node cannot hold the address; Status shows the handover.
func (k *Keeper) Move(ctx context.Context, address netip.Addr, node string) error {
	return errors.ErrUnsupported
}
