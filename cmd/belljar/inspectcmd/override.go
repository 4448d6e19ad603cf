package inspectcmd

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/traces"
)

var overrideVerdicts = []string{string(traces.Clean), string(traces.Suspect), string(traces.Contaminated), string(traces.Unknown)}

type overrideOptions struct {
	reason, by string
}

func newOverride() *cobra.Command {
	var options overrideOptions
	cmd := &cobra.Command{
		Use:   "override RUN TRIAL VERDICT --reason TEXT",
		Short: "Replace the audit's verdict on a trial with your own",
		Long: "The override is appended with its reason, and every report lists it. The audit's verdict and findings\n" +
			"stay on record. It stands until the next override, or until an audit reaches another verdict.",
		Example: "  belljar override run locks.baseline.1 clean --reason \"The search listed the folder and opened nothing in it.\"",
		Args:    cli.Arguments(3, 3),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 2 {
				return overrideVerdicts, cobra.ShellCompDirectiveNoFileComp
			}
			return cli.CompleteTrial(cmd, args, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return runOverride(cmd, args[0], args[1], args[2], options)
		},
	}
	cmd.Flags().StringVar(&options.reason, "reason", "", "why the audit's verdict is not the right one")
	cmd.Flags().StringVar(&options.by, "by", "", "who decided")
	cli.JSONFlag(cmd)
	return cmd
}

func runOverride(cmd *cobra.Command, dir, id, verdict string, options overrideOptions) error {
	override := traces.Overridden{
		Verdict: traces.Verdict(strings.ToLower(verdict)), Reason: strings.TrimSpace(options.reason), By: options.by,
	}
	switch {
	case !slices.Contains(overrideVerdicts, string(override.Verdict)):
		return fmt.Errorf("there is no verdict %q: choose from %s", verdict, strings.Join(overrideVerdicts, ", "))
	case override.Reason == "":
		return errors.New("an override needs its reason: give --reason")
	case len(override.Reason) > maxNote || !utf8.ValidString(override.Reason):
		return errors.New("--reason must be UTF-8 text of at most 64 KiB")
	}
	w, err := traces.Reopen(dir)
	if err != nil {
		return err
	}
	trial, err := w.Run().Trial(id)
	override.Was = trial.Verdict
	if trial.Override != nil {
		override.Was = trial.Override.Was
	}
	if err == nil && trial.Attempt == 0 {
		err = fmt.Errorf("trial %s is %s, so it has no verdict to override: run it first", id, trial.Status)
	}
	if err == nil {
		err = w.Append(traces.Scope{Trial: id, Attempt: trial.Attempt}, override)
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	if cli.WantsJSON(cmd) {
		trial.Verdict, trial.Override = override.Verdict, &override
		return cli.PrintJSON(cmd, trial)
	}
	cli.Progress(cmd, "%s is now %s; the audit said %s. The run's head is now %s.", id, override.Verdict, override.Was, w.Run().Head())
	return nil
}
