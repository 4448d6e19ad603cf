package scorecmd

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/scoring/blind"
	"github.com/belljar/belljar/traces"
)

func newUnblind() *cobra.Command {
	var event blind.Unblinded
	cmd := &cobra.Command{
		Use:     "unblind RUN --reason TEXT",
		Short:   "Reveal which trial each packet came from, and record that you did",
		Long:    "Every later report lists the unblinding, and says which marks came after it.",
		Example: "  belljar unblind run --reason \"All marks are in.\"",
		Args:    cli.Arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runUnblind(cmd, args[0], event) },
	}
	cmd.Flags().StringVar(&event.Reason, "reason", "", "why you need to know the arms")
	cmd.Flags().StringVar(&event.By, "by", "", "who asks for it")
	cli.JSONFlag(cmd)
	return cmd
}

func runUnblind(cmd *cobra.Command, dir string, event blind.Unblinded) error {
	event.Reason = strings.TrimSpace(event.Reason)
	if event.Reason == "" {
		return errors.New("--reason is missing: say why you need to know the arms, as the report will")
	}
	var keys []blind.Key
	if err := cli.AmendRun(dir, func(w *traces.Writer) (err error) {
		keys, err = blind.Unblind(w, event)
		return err
	}); err != nil {
		return err
	}
	rows := [][]string{{"PACKET", "TRIAL"}}
	for _, key := range keys {
		rows = append(rows, []string{key.Packet, key.Trial})
	}
	return cli.PrintResult(cmd, keys, rows)
}
