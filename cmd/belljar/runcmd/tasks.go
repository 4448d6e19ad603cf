package runcmd

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/protocol/fault"
)

// taskRow says whether one task runs.
type taskRow struct {
	Task string `json:"task"`
	Runs bool   `json:"runs"`
	// Reason says why it is left out.
	Reason   string   `json:"reason,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

func newTasks() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tasks PROTOCOL",
		Short: "List a protocol's tasks, and say why any are left out",
		Long: `List a protocol's tasks with their warnings, and each task of its Harbor data set that is left out, with the reason.
Whether a task's image builds and its tests pass their controls is known once the protocol is frozen.`,
		Example:           "  belljar tasks belljar.yaml",
		Args:              cli.Arguments(1, 1),
		ValidArgsFunction: cli.CompleteProtocol,
		RunE: func(cmd *cobra.Command, args []string) error {
			frozen, err := freeze.Prepare(args[0], false)
			if err != nil {
				return err
			}
			warnings := map[string][]string{}
			for _, warning := range frozen.Protocol.Warnings() {
				task, _ := fault.TaskOf(warning.Key)
				warnings[task] = append(warnings[task], warning.Problem)
			}
			rows, table := []taskRow{}, [][]string{{"TASK", "RUNS", "NOTE"}}
			for task := range frozen.Protocol.Tasks.All() {
				rows = append(rows, taskRow{Task: task, Runs: true, Warnings: warnings[task]})
				table = append(table, []string{task, "yes", strings.Join(warnings[task], "; ")})
			}
			for task, left := range frozen.Protocol.LeftOut.All() {
				rows = append(rows, taskRow{Task: task, Reason: left.Reason})
				table = append(table, []string{task, "no", left.Reason})
			}
			return cli.PrintResult(cmd, rows, table)
		},
	}
	cli.JSONFlag(cmd)
	return cmd
}
