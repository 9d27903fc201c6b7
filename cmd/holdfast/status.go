package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"holdfast.dev/holdfast/daemon"
)

const watchInterval = 500 * time.Millisecond

func newStatusCommand() *cobra.Command {
	var (
		client     daemon.Client
		watch, all bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show who holds each address, and what is wrong",
		Args:  cobra.NoArgs,
	}
	addSocketFlag(cmd, &client.Socket)
	output := addOutputFlag(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing the status as it changes; with -o json, one object a line")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "give every address a row, however many there are")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		out := cmd.OutOrStdout()
		status, err := ask(cmd.Context(), client.Status)
		switch {
		case err != nil:
			return err
		case watch:
			return watchStatus(cmd, client, output.value == "json", all)
		case output.value == "json":
			return printJSON(out, status)
		}
		return statusPage(status, time.Now(), all).print(out)
	}
	return cmd
}

// ask puts one question to the daemon.
func ask[T any](ctx context.Context, question func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return question(ctx)
}

// watchStatus redraws a terminal, and elsewhere prints each change. It outlasts a restart of the daemon.
func watchStatus(cmd *cobra.Command, client daemon.Client, asJSON, all bool) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	file, isFile := out.(*os.File)
	redraw := !asJSON && isFile && term.IsTerminal(int(file.Fd()))
	var shown string
	for {
		status, failure := ask(ctx, client.Status)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // An interrupt is how a watch ends.
		}
		if current := fmt.Sprint(essence(status), failure); current != shown || redraw {
			shown = current
			var err error
			switch {
			case failure != nil && redraw:
				_, err = io.WriteString(out, clearScreen+printable(failure.Error())+"\n")
			case failure != nil:
				err = printLine(cmd.ErrOrStderr(), "holdfast: %v", failure)
			case asJSON:
				err = json.NewEncoder(out).Encode(status)
			case redraw:
				_, err = io.WriteString(out, clearScreen+statusPage(status, time.Now(), all).String())
			default:
				_, err = fmt.Fprintf(out, "--- %s\n%s", time.Now().Format(time.DateTime), statusPage(status, time.Now(), all))
			}
			if err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchInterval):
		}
	}
}

const clearScreen = "\x1b[H\x1b[2J"

// essence is the status without what changes all the time.
func essence(status daemon.Status) string {
	status.Counters = daemon.Status{}.Counters
	status.Checks = slices.Clone(status.Checks)
	for i := range status.Checks {
		status.Checks[i].LastProbe, status.Checks[i].Latency = time.Time{}, 0
	}
	text, _ := json.Marshal(status) // it came from JSON
	return string(text)
}
