package inspectcmd

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator/judge"
	"github.com/belljar/belljar/traces/format"
	"github.com/belljar/belljar/traces/verify"
)

func newVerify() *cobra.Command {
	var seal string
	cmd := &cobra.Command{
		Use:   "verify RUN",
		Short: "Check that a run's evidence is unchanged and supports its results",
		Long: "Verify works offline. It names each piece that was changed, removed, added or reordered, and derives\n" +
			"every trial again from the raw bytes. Only --seal shows that this is the run that someone cited.\n" +
			"Where an earlier release recorded a result that today's rules would not give, it shows both, and the run still verifies.",
		Example: "  belljar verify run\n  belljar verify run --seal \"$CITED\"",
		Args:    cli.Arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runVerify(cmd, args[0], seal) },
	}
	cmd.Flags().StringVar(&seal, "seal", "", "require the run to have this seal; the hash of a later record will do too")
	cli.JSONFlag(cmd)
	return cmd
}

var citedHash = regexp.MustCompile(`^(?i)\s*(sha256:)?[0-9a-f]{64}\s*$`)

func runVerify(cmd *cobra.Command, dir, seal string) error {
	if cmd.Flags().Changed("seal") && !citedHash.MatchString(seal) {
		return errors.New("--seal takes a whole SHA-256: give all 64 hex digits")
	}
	report, err := judge.Verify(dir, seal)
	if err != nil {
		return err
	}
	if cli.WantsJSON(cmd) {
		err = cli.PrintJSON(cmd, report)
	} else {
		err = printVerified(cmd.OutOrStdout(), report, seal != "")
	}
	if err == nil && !report.OK {
		return cli.Unmet("%s does not verify: %s", dir, format.Plural(len(report.Problems), "problem"))
	}
	return err
}

// maxListedDifferences is how many differences the text form lists.
const maxListedDifferences = 50

func printVerified(w io.Writer, report *verify.Report, cited bool) error {
	var out strings.Builder
	line := func(format string, args ...any) { out.WriteString(plain.Line(fmt.Sprintf(format, args...)) + "\n") }
	for _, p := range report.Problems {
		line("%s: %s", p.Piece, p.Problem)
	}
	if report.OK {
		line("Verified: %s, %s (%s), and %s derived again.", format.Plural(report.Records, "record"),
			format.Plural(report.Blobs, "blob"), format.Size(report.Bytes), format.Plural(report.Attempts, "attempt"))
		line("Seal: %s", *report.Seal)
		if *report.Head != *report.Seal {
			line("Head: %s", *report.Head)
		}
		if report.Lock != nil {
			line("Lock: %s", *report.Lock)
		}
		if report.Later > 0 && cited {
			line("The cited hash does not cover the last %s.", format.Plural(report.Later, "record"))
		} else if report.Later > 0 {
			line("The head covers %s that came after the seal.", format.Plural(report.Later, "record"))
		}
	}
	if report.Origin != "" {
		line("A public copy of the run with the seal %s.", report.Origin)
	}
	if len(report.Withheld) > 0 {
		line("Private inputs withheld, known by hash alone: %s.", strings.Join(report.Withheld, ", "))
	}
	for _, note := range report.Notes {
		line("Note: %s.", note)
	}
	if count := len(report.Differences); count > 0 {
		line("Today's rules would say otherwise of %s recorded under earlier rules. What is recorded stands:",
			format.Plural(count, "result"))
		for _, difference := range report.Differences[:min(count, maxListedDifferences)] {
			line("  %s", difference)
		}
		if count > maxListedDifferences {
			line("  and %d more, which --json lists", count-maxListedDifferences)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}
