package scorecmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/scoring/blind"
	"github.com/belljar/belljar/scoring/sheet"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// sheetOptions are those of a command that imports a sheet.
type sheetOptions struct {
	by      blind.Labeller
	partial bool
}

type scoreOptions struct {
	sheetOptions
	model     bool
	out, lock string
	parallel  int
}

func newScore() *cobra.Command {
	var options scoreOptions
	cmd := &cobra.Command{
		Use:   "score RUN [SHEET]",
		Short: "Import a scorer's marks, or have a model do the marking",
		Long: `Import a CSV or JSON sheet of the packets that blind wrote. Every bad row is named, and nothing is
imported unless all are good.

With --model, the protocol's scorer marks each packet in a fresh offline session, under the run's
budget. Its sessions are kept as a run of their own, which can also be given as SHEET.`,
		Example: "  belljar score run packets/sheet.csv --scorer first\n  belljar score run --model --out run.scorer",
		Args:    cli.Arguments(1, 2),
		RunE:    func(cmd *cobra.Command, args []string) error { return runScore(cmd, args, options) },
	}
	flags := cmd.Flags()
	flags.StringVar(&options.by.Name, "scorer", "", "who filled in the sheet (default: the `name` in it, or else the file's)")
	flags.StringVar(&options.by.Model, "model-labelled", "", "record that this `model` filled in the sheet")
	flags.BoolVar(&options.partial, "partial", false, "accept an incomplete sheet")
	flags.BoolVar(&options.model, "model", false, "run the protocol's model scorer")
	flags.StringVar(&options.out, "out", "", "the new `folder` for the model's sessions (default: RUN.scorer)")
	flags.StringVar(&options.lock, "lock", "", "confirm a paid run with the `SHA256` that freeze printed")
	flags.IntVar(&options.parallel, "parallel", 1, "how many sessions run at once")
	cli.EngineFlags(cmd)
	cli.JSONFlag(cmd)
	return cmd
}

func runScore(cmd *cobra.Command, args []string, options scoreOptions) error {
	isRun := false
	if len(args) == 2 {
		_, err := os.Stat(filepath.Join(args[1], traces.JournalFile))
		isRun = err == nil
	}
	switch {
	case options.model == (len(args) == 2):
		return errors.New("give either a SHEET or --model")
	case !options.model && options.out+options.lock != "":
		return errors.New("--out and --lock belong to --model: leave them out to import a sheet")
	case (options.model || isRun) && options.by != blind.Labeller{}:
		return errors.New("the protocol's scorer goes by its model's name: leave out --scorer and --model-labelled")
	case options.model:
		return scoreByModel(cmd, args[0], options)
	case isRun:
		return importScorer(cmd, args[0], args[1])
	}
	return importSheet(cmd, args[0], args[1], options.sheetOptions)
}

func importSheet(cmd *cobra.Command, dir, path string, options sheetOptions) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder: name the sheet that was filled in, such as %s", path, filepath.Join(path, "sheet.csv"))
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w: name the sheet that was filled in", err)
	}
	defer file.Close()
	saved, err := io.ReadAll(io.LimitReader(file, sheet.MaxSize+1))
	if err != nil {
		return err
	}
	var imported *blind.Imported
	if err := cli.AmendRun(dir, func(w *traces.Writer) error {
		imported, err = blind.Import(w, blind.Submission{
			Sheet: saved, By: options.by, Partial: options.partial,
			DefaultName: strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)),
		})
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if err := blind.WriteReceipt(w.Run(), path, imported.By); err != nil {
			cli.Progress(cmd, "The marks are imported, but the marking page cannot be told which they are: %v.", err)
		}
		return nil
	}); err != nil {
		return err
	}
	return printImported(cmd, dir, imported)
}

func printImported(cmd *cobra.Command, dir string, imported *blind.Imported) error {
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, imported)
	}
	noun := "mark"
	if imported.By.Adjudicator {
		noun = "ruling"
	}
	if imported.By.Model != "" {
		noun = "model-labelled " + noun
	}
	if imported.Rows == 0 {
		cli.Progress(cmd, "Nothing was added: there is no new %s by %s.", noun, imported.By.Name)
	} else {
		cli.Progress(cmd, "Imported %s on %s, by %s.",
			format.Plural(imported.Rows, noun), format.Plural(imported.Packets, "packet"), imported.By.Name)
	}
	if imported.Left > 0 && !imported.By.Adjudicator {
		cli.Progress(cmd, "This scorer has %s left to mark.", format.Plural(imported.Left, "packet"))
	}
	if imported.Open > 0 {
		cli.Progress(cmd, "Scorers differ on %s: see `belljar adjudicate %s`.", format.Plural(imported.Open, "item"), dir)
	}
	return nil
}
