package main

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/vip"
)

func newHistoryCommand() *cobra.Command {
	var (
		client   daemon.Client
		stateDir string
		limit    uint
	)
	cmd := &cobra.Command{
		Use:   "history [ADDRESS]",
		Short: "List the recent moves that this node saw, oldest first",
		Args:  cobra.MaximumNArgs(1),

		ValidArgsFunction: cobra.NoFileCompletions,
	}
	addSocketFlag(cmd, &client.Socket)
	output := addOutputFlag(cmd)
	cmd.Flags().StringVar(&stateDir, "state-dir", daemon.DefaultStateDir, "`directory` of the store, which is read if no daemon runs")
	cmd.Flags().UintVarP(&limit, "limit", "n", 50, "how many of the latest moves to list; 0 for all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var only netip.Addr
		if len(args) > 0 && only.UnmarshalText([]byte(args[0])) != nil {
			return fmt.Errorf("%q is not an IP address", args[0])
		}
		moves, err := ask(cmd.Context(), client.History)
		if errors.Is(err, daemon.ErrNotRunning) {
			if stored, storeErr := daemon.StoredHistory(stateDir); storeErr != nil || len(stored) > 0 {
				moves, err = stored, storeErr
			}
		}
		if err != nil {
			return err
		}
		moves = slices.DeleteFunc(moves, func(move vip.Move) bool { return only.IsValid() && move.Address != only })
		total := len(moves)
		if limit > 0 && uint(total) > limit {
			moves = moves[uint(total)-limit:]
		}
		if output.value == "json" {
			return printJSON(cmd.OutOrStdout(), map[string][]vip.Move{"moves": append([]vip.Move{}, moves...)})
		}
		return historyPage(moves, total).print(cmd.OutOrStdout())
	}
	return cmd
}

func historyPage(moves []vip.Move, total int) *page {
	p := newPage()
	if total == 0 {
		p.line("No moves are recorded.")
		return p
	}
	p.row("TIME", "ADDRESS", "POOL", "FROM", "TO", "REASON", "TAKEOVER")
	for _, move := range moves {
		takeover := ""
		if move.Takeover > 0 {
			takeover = milliseconds(move.Takeover)
		}
		p.row(move.Time.Local().Format("2006-01-02 15:04:05.000 MST"), move.Address.String(), move.Pool, move.From, move.To, string(move.Reason), takeover)
	}
	if len(moves) < total {
		p.line(fmt.Sprintf("The latest %d of %d moves. --limit 0 lists all.", len(moves), total))
	}
	return p
}
