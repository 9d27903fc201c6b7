// Command holdfast keeps virtual IPs reachable on bare-metal Kubernetes, or on any Linux hosts that share a link.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"holdfast.dev/holdfast/daemon"
)

// answerTimeout bounds each question to the daemon.
const answerTimeout = 10 * time.Second

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		for line := range strings.Lines("holdfast: " + err.Error()) {
			fmt.Fprintln(os.Stderr, printable(strings.TrimRight(strings.ReplaceAll(line, "\t", "  "), "\n")))
		}
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "holdfast",
		Short: "Keep virtual IPs reachable",
		Long: "Holdfast keeps virtual IPs reachable on bare-metal Kubernetes, or on any Linux hosts that share a link.\n\n" +
			"Every flag can also be set in the environment: --state-dir is HOLDFAST_STATE_DIR.",
		Version:           release(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		newRunCommand(), newStatusCommand(), newHistoryCommand(), newDoctorCommand(),
		newDrainCommand(), newUndrainCommand(), newMoveCommand(), newReleaseCommand(), newProbeCommand(),
		newPeerCommand(), newValidateCommand(), newKeygenCommand(), newVersionCommand(),
	)
	return root
}

// readEnvironment sets each flag that was not given from HOLDFAST_<FLAG>.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "HOLDFAST_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed && flag.Name != "help" {
			if setErr := flags.Set(flag.Name, value); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, setErr))
			}
		}
	})
	return err
}

func addSocketFlag(cmd *cobra.Command, socket *string) {
	cmd.Flags().StringVar(socket, "socket", daemon.DefaultSocket, "`path` of the daemon's socket")
}

// choice is a flag that takes one of a few words.
type choice struct {
	value string
	words []string
}

// addChoiceFlag makes the first word the default.
func addChoiceFlag(cmd *cobra.Command, name, shorthand, usage string, words ...string) *choice {
	c := &choice{words[0], words}
	cmd.Flags().VarP(c, name, shorthand, usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
	return c
}

func addOutputFlag(cmd *cobra.Command) *choice {
	return addChoiceFlag(cmd, "output", "o", "output format", "table", "json")
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(value string) error {
	for _, word := range c.words {
		if strings.EqualFold(word, value) {
			c.value = word
			return nil
		}
	}
	return fmt.Errorf("must be one of %s", strings.Join(c.words, ", "))
}
