package carrycmd

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator/judge"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/scoring/grade"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/export/public"
)

func exportPublic(cmd *cobra.Command, run *traces.Run, options exportOptions) error {
	tooShort := func(text string) bool { return len(strings.TrimSpace(text)) < 3 }
	if slices.ContainsFunc(slices.Concat(options.redact, options.keep), tooShort) {
		return errors.New("--redact and --keep take a text of three characters or more")
	}
	report, err := judge.Verify(run.Dir(), "")
	if err != nil {
		return err
	}
	if !report.OK {
		return cli.Unmet("%w", report.Err())
	}
	export := public.Options{Host: public.ThisHost(run.Dir()), Redact: options.redact, Keep: options.keep, Private: options.private}
	export.Check = func(dir string) error {
		copied, err := judge.Verify(dir, "")
		if err != nil {
			return err
		}
		return cmp.Or(copied.Err(), copied.ScoresAs(report))
	}
	if export.Patterns, err = grade.Patterns(run); err != nil {
		return err
	}
	if run.Started.Lock != nil {
		lock, err := protocol.RequireLock(run)
		if err != nil {
			return err
		}
		export.Env = lock.Protocol.PrivateEnv()
		export.Graders = func(task string) []byte {
			graders, _ := json.Marshal(lock.Setup(task, "").Grade) // They were read from JSON.
			return graders
		}
	}
	result, err := public.Export(run, options.out, export)
	if errors.Is(err, public.ErrRefused) {
		return cli.Unmet("%w", err)
	} else if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, result)
	}
	rows := [][]string{{"PLACEHOLDER", "COUNT"}}
	for _, r := range result.Redactions {
		rows = append(rows, []string{r.Placeholder, strconv.Itoa(r.Count)})
	}
	if len(rows) > 1 {
		if err := cli.PrintTable(out, rows); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	if slices.ContainsFunc(result.Redactions, func(r public.Redaction) bool { return r.Placeholder == public.HashedIDs }) {
		fmt.Fprintln(out, "Hashed ids: the ids of accounts, sessions, requests and calls could identify you to a provider, "+
			"so each is replaced by its hash.")
	}
	if len(result.Withheld) > 0 {
		fmt.Fprintln(out, "Withheld:", plain.Line(strings.Join(result.Withheld, ", ")))
	}
	if len(result.Unproved) > 0 {
		fmt.Fprintln(out, "Scores that rest on withheld text, and are given as recorded:", plain.Line(cli.Abridged(result.Unproved)))
	}
	_, err = fmt.Fprintf(out, "Seal: %s\nCite that seal, and not the original run's, which is %s.\n", result.Seal, result.Origin)
	cli.Progress(cmd, "Patterns cannot find every secret: read the copy (`belljar view %s`) before you publish it, "+
		"and add --redact for what they missed.", options.out)
	return err
}
