package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/vip"
)

func newDrainCommand() *cobra.Command {
	var (
		client  daemon.Client
		force   bool
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Hand this node's addresses over, and take none until undrain",
		Long:  "Hand this node's addresses to other nodes without loss, and wait until they are gone. The drain survives a restart.",
		Args:  cobra.NoArgs,
	}
	addSocketFlag(cmd, &client.Socket)
	cmd.Flags().BoolVar(&force, "force", false, "also give up the addresses that no other node can take")
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "how long to wait for the addresses to leave")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, deadline := cmd.Context(), time.Now().Add(timeout)
		status, err := ask(ctx, func(ctx context.Context) (daemon.Status, error) { return client.Drain(ctx, force) })
		for err == nil && holds(status) > 0 {
			if time.Now().After(deadline) {
				return fmt.Errorf("%s is drained, but still holds %s after %s; see `holdfast status`, then use --force or `holdfast undrain`",
					status.Node, count(holds(status), "address"), timeout)
			}
			time.Sleep(50 * time.Millisecond)
			status, err = ask(ctx, client.Status)
		}
		if err != nil {
			return err
		}
		return printOutcome(cmd, status, "%s is drained and holds no address. `holdfast undrain` undoes this.")
	}
	return cmd
}

func holds(status daemon.Status) (n int) {
	for _, a := range status.Addresses {
		if a.Holder == status.Node {
			n++
		}
	}
	return n
}

// printOutcome adds the warning, if any, which says that the change will not survive a restart.
func printOutcome(cmd *cobra.Command, status daemon.Status, format string) error {
	p := newPage()
	p.line(fmt.Sprintf(format, status.Node))
	addWarnings(p, slices.DeleteFunc(status.Warnings, func(w vip.Warning) bool { return w.Code != daemon.WarningStoreUnwritable }))
	return p.print(cmd.OutOrStdout())
}

func newUndrainCommand() *cobra.Command {
	var client daemon.Client
	cmd := &cobra.Command{
		Use:   "undrain",
		Short: "Let this node hold addresses again",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := ask(cmd.Context(), client.Undrain)
			if err != nil {
				return err
			}
			if status.Drain.Annotation {
				return fmt.Errorf("%s is still drained by its annotation; remove it with `kubectl annotate node %[1]s holdfast.dev/drain-`", status.Node)
			}
			return printOutcome(cmd, status, "%s may hold addresses again, and gets its share back.")
		},
	}
	addSocketFlag(cmd, &client.Socket)
	return cmd
}

func newReleaseCommand() *cobra.Command {
	var client daemon.Client
	cmd := &cobra.Command{
		Use:   "release",
		Short: "Stop the daemon and leave no address behind",
		Long: "Stop a daemon that runs with --config, before uninstalling it. It hands over what it can and removes the rest,\n" +
			"whereas SIGTERM leaves in place, for a minute, the addresses that no other node can take.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
			defer cancel()
			if err := client.Release(ctx); err != nil {
				return err
			}
			return printLine(cmd.OutOrStdout(), "The daemon has released its addresses and is exiting.")
		},
	}
	addSocketFlag(cmd, &client.Socket)
	return cmd
}

func newProbeCommand() *cobra.Command {
	var socket, probeSocket string
	cmd := &cobra.Command{
		Use:       "probe live|ready",
		Short:     "Ask one daemon process whether it works, as a Kubernetes probe",
		ValidArgs: []string{"live", "ready"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			client := daemon.Client{Socket: cmp.Or(probeSocket, socket)}
			question := client.Live
			if args[0] == "ready" {
				question = client.Ready
			}
			role, err := ask(cmd.Context(), question)
			if err != nil {
				return err
			}
			return printLine(cmd.OutOrStdout(), "%s", role)
		},
	}
	addSocketFlag(cmd, &socket)
	cmd.Flags().StringVar(&probeSocket, "probe-socket", "", "`path` that the process was given as --probe-socket; without it, the active daemon is asked")
	return cmd
}
