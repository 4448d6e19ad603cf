package inspectcmd

import (
	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/traces"
)

func newLs() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls RUN",
		Short:   "List the trials of a run",
		Example: "  belljar ls run\n  belljar ls run --json | jq '.[] | select(.verdict != \"clean\") | .id'",
		Args:    cli.Arguments(1, 1),
		RunE:    runLs,
	}
	cli.JSONFlag(cmd)
	return cmd
}

func runLs(cmd *cobra.Command, args []string) error {
	run, err := traces.Open(args[0])
	if err != nil {
		return err
	}
	defer run.Close()
	trials, err := run.Trials()
	if err != nil {
		return err
	}
	return cli.PrintTrials(cmd, trials, trials)
}
