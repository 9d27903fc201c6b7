package daemon

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"holdfast.dev/holdfast/daemon/internal/prose"
	"holdfast.dev/holdfast/daemon/internal/store"
	"holdfast.dev/holdfast/vip"
)

// Drain says whether and why a node is drained.
type Drain struct {
	// Command is set by `holdfast drain`, and Annotation by the Node's annotation.
	Command    bool `json:"command"`
	Annotation bool `json:"annotation"`
	// Forced gives up even the addresses that no other node can take.
	Forced bool `json:"forced"`
}

// Drained reports whether the node is drained for any reason.
func (d Drain) Drained() bool { return d.Command || d.Annotation }

// annotation is the one annotation value that has the same effect.
func (d Drain) annotation() string {
	switch {
	case d.Forced:
		return "force"
	case d.Drained():
		return "true"
	}
	return ""
}

func (s *session) drain() Drain {
	return Drain{
		Command:    !s.state.Drain.Since.IsZero(),
		Annotation: s.node.Drain != "" && s.node.Drain != "false",
		Forced:     s.state.Drain.Forced || s.node.Drain == "force",
	}
}

// startDrain refuses, unless forced, to drain a node that holds an address with no successor.
func (s *session) startDrain(ctx context.Context, force bool) error {
	if !force {
		status, err := s.status(ctx)
		if err != nil {
			return err
		}
		var stranded []netip.Addr
		for _, a := range status.Addresses {
			if a.State == vip.StateHeld && a.Holder == status.Node && a.Successor == "" {
				stranded = append(stranded, a.Address)
			}
		}
		if len(stranded) > 0 {
			return fmt.Errorf("not drained: no other node can take %s; bring one up, or pass --force to take them down", prose.Some(stranded))
		}
	}
	return s.setDrain(ctx, store.Drain{Since: time.Now(), Forced: force})
}

func (s *session) setDrain(ctx context.Context, drain store.Drain) error {
	if err := s.call(ctx, func() { s.state.Drain = drain }, true); err != nil {
		return err
	}
	s.log.Info("drain changed", "drained", !drain.Since.IsZero(), "forced", drain.Forced, "reason", "asked on the node")
	_ = s.saver.flush(ctx) // the drain holds even so, and the status that is returned has the store's warning
	return nil
}
