package controller

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/kubeapi"
	"holdfast.dev/holdfast/vip"
)

// Snapshot is what the cache knows. Its contents are shared and must not be changed.
type Snapshot struct {
	Main Main
	// Node is nil while this node's Node is unknown or does not exist.
	Node *clusterconfig.Node
	// Nodes is sorted by name, and nil until the first list.
	Nodes []clusterconfig.Node
	// NodeAddresses names the Node that publishes each address.
	NodeAddresses map[netip.Addr]string
	// Keys is nil until the Secret has been read. While it is unusable, Keys is the last good set and KeyError says why.
	Keys     []vip.Key
	KeyError error
	// APIError is the trouble, if any, that may be keeping the rest out of date.
	APIError error
	// Leader says that this process holds the Lease.
	Leader bool
	// Uninstalling says that Options.DaemonSet was deleted.
	Uninstalling bool
}

// Main is what is known of the ClusterConfig "main". The zero value is nothing.
type Main struct {
	Document *clusterconfig.Document
	// Absent is the API server's word that there is no such object.
	Absent bool
}

// Snapshot never waits for the network.
func (c *Controller) Snapshot() Snapshot {
	s := Snapshot{Nodes: c.cachedNodes(), NodeAddresses: c.nodeAddresses(), APIError: c.trouble.first(), Leader: c.leader.Load()}
	s.Keys, s.KeyError = c.keys.current()
	for i := range s.Nodes {
		if s.Nodes[i].Name == c.options.NodeName {
			s.Node = &s.Nodes[i]
		}
	}
	// A config is only ever judged together with the Nodes.
	if objects, synced := c.main.Items(); synced && s.Nodes != nil {
		if len(objects) > 0 {
			s.Main.Document = new(clusterconfig.FromObject(objects[0]).Among(s.Nodes))
		} else {
			// While the cache may be stale, main may have been created again.
			s.Main.Absent = c.trouble.get(aboutMain) == nil && c.trouble.get(aboutLease) == nil
		}
	}
	s.Uninstalling = c.uninstalling()
	return s
}

func (c *Controller) uninstalling() bool {
	sets, _ := c.daemonSet.Items()
	return c.installed.Load() && (len(sets) == 0 || sets[0].DeletionTimestamp != nil)
}

// Fetch reads main from the API server, past every cache.
func (c *Controller) Fetch(ctx context.Context) (Main, error) {
	result, err := c.mainSource().List(ctx)
	if err != nil {
		return Main{}, err
	}
	list, ok := result.(*v1alpha1.ClusterConfigList)
	if !ok {
		return Main{}, fmt.Errorf("listing clusterconfigs: the server sent a %T", result)
	}
	if len(list.Items) == 0 {
		return Main{Absent: true}, nil
	}
	nodes := c.cachedNodes()
	if nodes == nil {
		return Main{}, errors.New("the Nodes have not been listed yet")
	}
	return Main{Document: new(clusterconfig.FromObject(&list.Items[0]).Among(nodes))}, nil
}

func (c *Controller) mainSource() kubeapi.Source {
	return kubeapi.Source{Client: c.client.MetalK8s, Resource: "clusterconfigs", Fields: kubeapi.Named(clusterconfig.Name)}
}

func (c *Controller) watchMain() *kubeapi.Informer[*v1alpha1.ClusterConfig] {
	return kubeapi.NewInformer(c.mainSource(), &v1alpha1.ClusterConfig{}, kubeapi.Hooks[*v1alpha1.ClusterConfig]{
		Same: func(before, after *v1alpha1.ClusterConfig) bool {
			c.reporter.Changed() // another writer may have spoilt the status
			return clusterconfig.SameSpec(before, after)
		},
		OnChange: c.changed,
		OnResult: func(err error) { c.trouble.set(aboutMain, err) },
	})
}

func (c *Controller) cachedMain() *v1alpha1.ClusterConfig {
	if objects, _ := c.main.Items(); len(objects) > 0 {
		return objects[0]
	}
	return nil
}

// watchDaemonSet learns of an uninstall before the pod is stopped. A watch is
// authorised only as it starts, so it outlives the RBAC rules deleted with it.
func (c *Controller) watchDaemonSet() *kubeapi.Informer[*metav1.PartialObjectMetadata] {
	source := kubeapi.Source{Client: c.client.Apps, Resource: "daemonsets", Namespace: c.options.Namespace, Fields: kubeapi.Named(c.options.DaemonSet)}
	return kubeapi.NewInformer(source, &metav1.PartialObjectMetadata{}, kubeapi.Hooks[*metav1.PartialObjectMetadata]{
		Trim: func(set *metav1.PartialObjectMetadata) *metav1.PartialObjectMetadata {
			set.Annotations = nil
			return set
		},
		Same: func(before, after *metav1.PartialObjectMetadata) bool {
			return before.DeletionTimestamp.Equal(after.DeletionTimestamp)
		},
		OnChange: func() {
			if sets, _ := c.daemonSet.Items(); len(sets) > 0 {
				c.installed.Store(true)
			}
			if c.uninstalling() {
				c.options.Log.Info("the DaemonSet was deleted; a stop will now release the addresses")
			}
			c.options.OnChange()
		},
		OnResult: func(err error) { c.trouble.set(aboutDaemonSet, err) },
	})
}

func (c *Controller) changed() {
	c.options.OnChange()
	c.reporter.Changed()
}
