package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/vip"
)

func newValidateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a ClusterConfig without applying it",
		Long: "Check a ClusterConfig in YAML or JSON without applying it. With -, read standard input.\n" +
			"What depends on the nodes, such as a selector that matches none, shows only in status.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, in := "standard input", cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				name, in = args[0], file
			}
			data, err := io.ReadAll(io.LimitReader(in, clusterconfig.MaxFileSize+1))
			if err != nil {
				return err
			}
			document, err := clusterconfig.Read(data)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			for _, problem := range document.Problems {
				if err := printLine(cmd.OutOrStdout(), "%s", problem); err != nil {
					return err
				}
			}
			if n := len(document.Problems); n > 0 {
				return fmt.Errorf("%s has %s", name, count(n, "problem"))
			}
			for _, remark := range document.Remarks {
				if err := printLine(cmd.ErrOrStderr(), "Valid as a file, but Kubernetes would refuse it: %s", remark); err != nil {
					return err
				}
			}
			return printLine(cmd.OutOrStdout(), "%s is valid: %s in %s", name, count(len(document.Addresses()), "address"), count(len(document.Pools), "pool"))
		},
	}
}

func newKeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "keygen",
		Short:   "Print a new gossip key",
		Example: "  (umask 077; holdfast keygen > /etc/holdfast/keys)",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printLine(cmd.OutOrStdout(), "%s", vip.NewKey().Encode())
		},
	}
}

// version is set by the linker for a release.
var version string

func release() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printLine(cmd.OutOrStdout(), "holdfast %s (%s, %s/%s)", release(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
