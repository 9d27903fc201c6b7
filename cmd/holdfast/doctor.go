package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/daemon"
)

func newDoctorCommand() *cobra.Command {
	var options daemon.Options
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this node and the way to its peers",
		Long: "Check this node and the way to its peers, and say what to do about each finding. Nothing is changed.\n" +
			"The settings are the running daemon's. Before there is one, give the flags that you will give to run.",
		Args: cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	addDaemonFlags(cmd, &options)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
		defer cancel()
		findings, err := daemon.Doctor(ctx, options)
		if err != nil {
			return err
		}
		p, problems := newPage(), 0
		p.row("RESULT", "CHECK", "DETAIL")
		for _, finding := range findings {
			p.row(string(finding.Level), finding.Check, finding.Message)
			if finding.Level == daemon.LevelProblem {
				problems++
			}
		}
		if output.value == "json" {
			err = printJSON(cmd.OutOrStdout(), map[string][]daemon.Finding{"findings": findings})
		} else {
			err = p.print(cmd.OutOrStdout())
		}
		if err == nil && problems > 0 {
			err = fmt.Errorf("found %s", count(problems, "problem"))
		}
		return err
	}
	return cmd
}
