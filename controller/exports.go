package controller

import (
	"context"
	"slices"

	"holdfast.dev/holdfast/controller/internal/export"
	"holdfast.dev/holdfast/controller/internal/export/kubeslice"
	"holdfast.dev/holdfast/controller/internal/export/mcs"
	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/export/peers"
	"holdfast.dev/holdfast/controller/internal/frame"
)

// The types of the cluster set.
type (
	// Peer describes another cluster, or a Secret that was meant to.
	Peer = peers.Status
	// PeerState is how a Peer is doing.
	PeerState = peers.State
	// InviteOptions are the argument and flags of `holdfast peer invite`.
	InviteOptions = peers.InviteOptions
	// Invitation lets another cluster read this one's exports.
	Invitation = peers.Invitation
)

// PeerStates lists every PeerState.
func PeerStates() []PeerState { return peers.States() }

// CheckClusterID says why a text is no cluster id.
func CheckClusterID(id string) error { return peers.CheckID(id) }

// Invite makes an invitation with the caller's own kubeconfig. It needs no Controller.
func Invite(ctx context.Context, options InviteOptions) (*Invitation, error) {
	return peers.Invite(ctx, leaseName, options)
}

// Peers is sorted by id. A node without the Lease has it from the holder, a few seconds late. The result must not be changed.
func (c *Controller) Peers() []Peer { return c.peers.Statuses() }

// exports returns the one controller that serves both ServiceExports, unless both are switched off.
func (c *Controller) exports() []frame.Kind {
	w := c.options.Workloads
	fronts := slices.DeleteFunc([]export.Front{
		mcs.Front(),
		kubeslice.Front(kubeslice.Options{Namespace: c.options.Namespace, Status: c.options.Status, StatusChanged: c.statusChanged}),
	}, func(front export.Front) bool { return !slices.Contains(w.Controllers, string(front.Name)) })
	var names []offer.Front
	for i, front := range fronts {
		if names = append(names, front.Name); w.DNS && w.ClusterID != "" {
			fronts[i].Publish = c.addZone(front.Zone.Domain)
		}
	}
	c.peers = peers.NewSet(peers.Options{
		ClusterID: w.ClusterID, Namespace: c.options.Namespace, Lease: leaseName, Fronts: names,
		Grace: w.PeerGrace, Paused: w.Paused, OnChange: c.options.OnChange,
	})
	if len(fronts) == 0 {
		return nil
	}
	return []frame.Kind{export.Kind(export.Options{ClusterID: w.ClusterID, Namespace: c.options.Namespace, Peers: c.peers, Fronts: fronts})}
}
