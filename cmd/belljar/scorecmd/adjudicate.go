package scorecmd

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/scoring/blind"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

type adjudicateOptions struct {
	sheetOptions
	out string
}

func newAdjudicate() *cobra.Command {
	options := adjudicateOptions{sheetOptions: sheetOptions{by: blind.Labeller{Adjudicator: true}}}
	cmd := &cobra.Command{
		Use:   "adjudicate RUN [SHEET]",
		Short: "List the marks on which scorers disagree, or import rulings on them",
		Long: `List the items on which scorers differ. With --out, write their packets, still blind, with each
scorer's mark and an empty sheet. With SHEET, import rulings. The original marks are always kept.`,
		Example: "  belljar adjudicate run --out disputes\n  belljar view disputes\n  belljar adjudicate run disputes/sheet.csv --by third",
		Args:    cli.Arguments(1, 2),
		RunE:    func(cmd *cobra.Command, args []string) error { return runAdjudicate(cmd, args, options) },
	}
	cmd.Flags().StringVar(&options.out, "out", "", "write the disputed packets to this new `folder`")
	cmd.Flags().StringVar(&options.by.Name, "by", "", "who ruled (default: the `name` in the sheet, or else the file's)")
	cmd.Flags().StringVar(&options.by.Model, "model-labelled", "", "record that this `model` filled in the sheet")
	cmd.Flags().BoolVar(&options.partial, "partial", false, "accept an incomplete sheet")
	cli.JSONFlag(cmd)
	return cmd
}

func runAdjudicate(cmd *cobra.Command, args []string, options adjudicateOptions) error {
	dir := args[0]
	if len(args) == 2 {
		if options.out != "" {
			return errors.New("give either a SHEET or --out")
		}
		return importSheet(cmd, dir, args[1], options.sheetOptions)
	}
	run, err := traces.Open(dir)
	if err != nil {
		return err
	}
	defer run.Close()
	folder, err := blind.Disputed(run)
	if err != nil {
		return err
	}
	rows := [][]string{{"PACKET", "ITEM", "SCORER", "SCORE", "EXCERPT OR REASON"}}
	for _, packet := range folder.Packets {
		for _, item := range packet.Items {
			for _, o := range item.Opinions {
				rows = append(rows, []string{packet.ID, item.Name, o.By.Name, fmt.Sprint(o.Score), fmt.Sprintf("%.80s", o.Grounds())})
			}
		}
	}
	switch {
	case len(folder.Packets) == 0:
		cli.Progress(cmd, "No disagreement is open.")
	case options.out != "":
		if err := checkPacketFolder(dir, options.out); err != nil {
			return err
		}
		if err := folder.Write(options.out); err != nil {
			return err
		}
		cli.Progress(cmd, "Wrote %s to %s. Fill in %s, or rule with `belljar view %[2]s`; then import the sheet with `belljar adjudicate`.",
			format.Plural(len(folder.Packets), "packet"), options.out, filepath.Join(options.out, "sheet.csv"))
	case !cli.WantsJSON(cmd):
		return cli.PrintTable(cmd.OutOrStdout(), rows)
	}
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, append([]blind.Packet{}, folder.Packets...))
	}
	return nil
}
