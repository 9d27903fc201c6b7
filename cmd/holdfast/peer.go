package main

import (
	"context"
	"net/netip"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/daemon"
)

const inviteTimeout = 30 * time.Second

func newPeerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "peer", Short: "Join clusters into a set", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }, // without it, a mistyped command is no error
	}
	cmd.AddCommand(newInviteCommand())
	return cmd
}

func newInviteCommand() *cobra.Command {
	var o controller.InviteOptions
	cmd := &cobra.Command{
		Use:   "invite [NAME]",
		Short: "Print the Secret that lets another cluster import this one's exports",
		Long: "Print the Secret that lets another cluster import this one's exports. It holds a token that can read those and nothing else.\n" +
			"NAME, such as the other cluster's id, lets you revoke this invitation alone. For a set of two, invite in both directions.",
		Example: "  holdfast peer invite west --context east | kubectl --context west apply -f -",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				o.Name = args[0]
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), inviteTimeout)
			defer cancel()
			invitation, err := controller.Invite(ctx, o)
			if err != nil {
				return err
			}
			if _, err := cmd.OutOrStdout().Write(invitation.Manifest); err != nil {
				return err
			}
			cmd.PrintErrf("This lets a cluster read the exports of %s at %s until %s.\nTo revoke it, run in %[1]s: kubectl -n %[4]s delete secret %s\n",
				invitation.ClusterID, printable(invitation.Server), invitation.Expires.UTC().Format(time.RFC3339), o.Namespace, invitation.Anchor)
			if isLoopback(invitation.Server) {
				cmd.PrintErrln("Warning: the other cluster's nodes will hardly reach a loopback address; pass --server.")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "kubeconfig `file` for the cluster to be read; as for kubectl by default")
	flags.StringVar(&o.Context, "context", "", "`name` of the kubeconfig's context; the current one by default")
	flags.StringVar(&o.Namespace, "namespace", daemon.DefaultNamespace, "Holdfast's namespace in this cluster")
	flags.StringVar(&o.PeerNamespace, "peer-namespace", "", "Holdfast's namespace in the other cluster, if it differs")
	flags.StringVar(&o.Server, "server", "", "`URL` at which the other cluster's nodes reach this API server; the kubeconfig's by default")
	flags.StringVar(&o.TLSServerName, "tls-server-name", "", "`name` that the API server's certificate covers, if not the host of --server")
	flags.StringVar(&o.ClusterID, "cluster-id", "", "this cluster's `id`; needed only while Holdfast does not run with one")
	flags.DurationVar(&o.Validity, "valid-for", 10*365*24*time.Hour, "lifetime of the token; the API server may shorten it")
	return cmd
}

func isLoopback(server string) bool {
	parsed, err := url.Parse(server)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(parsed.Hostname()) // no address is not a loopback one
	return address.IsLoopback() || parsed.Hostname() == "localhost"
}
