package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/daemon"
)

// moveTimeout outlasts the daemon's own patience, so that the daemon's reason is the one shown.
const moveTimeout = 30 * time.Second

func newMoveCommand() *cobra.Command {
	var (
		client daemon.Client
		undo   bool
	)
	cmd := &cobra.Command{
		Use:   "move {ADDRESS NODE | --undo ADDRESS}",
		Short: "Hand an address to a node, and keep it there",
		Long: "Hand an address to a node without loss, and wait until that node holds it. Any node's daemon may be asked.\n" +
			"The address stays there until the node has to give it up, or until --undo. Addresses that share a node move together.",
		Example: "  holdfast move 192.168.1.200 node-2\n  holdfast move --undo 192.168.1.200",
	}
	addSocketFlag(cmd, &client.Socket)
	cmd.Flags().BoolVar(&undo, "undo", false, "let the pool's rules place the address again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var node string
		switch {
		case undo && len(args) == 1:
		case !undo && len(args) == 2 && !slices.Contains(args, ""):
			node = args[1]
		default:
			return errors.New("write `holdfast move ADDRESS NODE`, or `holdfast move --undo ADDRESS`")
		}
		address, err := clusterconfig.ParseIP(args[0])
		if err != nil {
			return fmt.Errorf("%q %w", args[0], err)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), moveTimeout)
		defer cancel()
		if err := client.Move(ctx, address, node); err != nil {
			return err
		}
		if undo {
			return printLine(cmd.OutOrStdout(), "%s is placed by its pool's rules.", address)
		}
		return printLine(cmd.OutOrStdout(), "%s holds %s, and keeps it while it can. `holdfast move --undo %[2]s` undoes this.", node, address)
	}
	return cmd
}
