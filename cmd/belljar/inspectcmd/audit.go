package inspectcmd

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/audit"
	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator/judge"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

type auditOptions struct {
	judge.AuditOptions
	rules       string
	allowEvents []string
	dryRun      bool
}

func newAudit() *cobra.Command {
	var options auditOptions
	cmd := &cobra.Command{
		Use:   "audit RUN [TRIAL...]",
		Short: "Look for contamination again, and record the new verdicts",
		Long: "Audit reads only the run's evidence. Without flags it applies the frozen rules. The new verdicts are\n" +
			"appended and the earlier ones stay on record. A trial's status never changes.",
		Example: "  belljar audit run --rules stricter.yaml\n  belljar audit imported --forbid network,git,install\n" +
			"  belljar audit run locks.baseline.1 --allow-event '{\"type\": \"heartbeat\"}'",
		Args:              cli.Arguments(1, -1),
		ValidArgsFunction: cli.CompleteTrial,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Trials = args[1:]
			return runAudit(cmd, args[0], options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.rules, "rules", "",
		"use the rules in this `FILE` instead; give a protocol, or only its audit section")
	flags.StringSliceVar(&options.Forbid, "forbid", nil, "also forbid these `RULES`; choose from "+strings.Join(audit.Forbiddable(), ", "))
	flags.StringArrayVar(&options.ForbidPaths, "forbid-path", nil, "also forbid this `PATH`")
	flags.StringArrayVar(&options.allowEvents, "allow-event", nil,
		"also accept client events of this `SHAPE`; give a JSON object of their fields")
	flags.BoolVar(&options.dryRun, "dry-run", false, "show the result and record nothing")
	cli.JSONFlag(cmd)
	cli.CompleteFlag(cmd, "forbid", audit.Forbiddable())
	return cmd
}

func runAudit(cmd *cobra.Command, dir string, options auditOptions) error {
	if err := options.parse(); err != nil {
		return err
	}
	results, err := options.apply(dir)
	if err != nil {
		return err
	}
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, results)
	}
	if len(results) == 0 {
		cli.Progress(cmd, "There is nothing to audit: no such trial has been started.")
		return nil
	}
	if err := printAudits(cmd.OutOrStdout(), results); err != nil {
		return err
	}
	if options.dryRun {
		cli.Progress(cmd, "Audited %s and recorded nothing.", format.Plural(len(results), "trial"))
	} else {
		cli.Progress(cmd, "Audited %s. `belljar show %s TRIAL` has each finding in its place.", format.Plural(len(results), "trial"), dir)
	}
	return nil
}

func (o *auditOptions) apply(dir string) ([]judge.Audited, error) {
	if o.dryRun {
		run, err := traces.Open(dir)
		if err != nil {
			return nil, err
		}
		defer run.Close()
		return judge.PreviewAudit(run, o.AuditOptions)
	}
	w, err := traces.Reopen(dir)
	if err != nil {
		return nil, err
	}
	results, err := judge.Audit(w, o.AuditOptions)
	return results, errors.Join(err, w.Close())
}

// parse checks the flags and reads the file of rules.
func (o *auditOptions) parse() error {
	for i, name := range o.Forbid {
		o.Forbid[i] = strings.ToLower(strings.TrimSpace(name))
		if !slices.Contains(audit.Forbiddable(), o.Forbid[i]) {
			return fmt.Errorf("--forbid: there is no rule %q: choose from %s", name, strings.Join(audit.Forbiddable(), ", "))
		}
	}
	if slices.Contains(o.ForbidPaths, "") {
		return errors.New("--forbid-path is empty: give a path in the container, such as /opt/oracle")
	}
	for _, shape := range o.allowEvents {
		var fields map[string]json.RawMessage
		var compact bytes.Buffer
		if json.Unmarshal([]byte(shape), &fields) != nil || len(fields) == 0 || json.Compact(&compact, []byte(shape)) != nil {
			return fmt.Errorf(`--allow-event %.80q is not a JSON object with fields: write it as '{"type": "heartbeat"}'`, shape)
		}
		o.AllowEvents = append(o.AllowEvents, compact.Bytes())
	}
	if o.rules == "" {
		return nil
	}
	return o.readRules()
}

// auditFile is an audit section, with or without its key.
type auditFile struct {
	protocol.Audit
	Section *protocol.Audit `json:"audit,omitempty"`
}

func (o *auditOptions) readRules() (err error) {
	if isProtocol(o.rules) {
		p, err := protocol.Load(o.rules)
		if err != nil {
			return err
		}
		lock, source, err := p.Resolve(nil)
		if err == nil {
			o.Rules, o.Source = &lock.Protocol.Audit, source
		}
		return err
	}
	var file auditFile
	if o.Source, err = protocol.DecodeFile(o.rules, &file); err != nil {
		return err
	}
	switch bare := !reflect.ValueOf(file.Audit).IsZero(); {
	case bare && file.Section != nil:
		return fmt.Errorf("%s has rules both under audit and beside it: put them all in one place", o.rules)
	case bare:
		o.Rules = &file.Audit
	case file.Section != nil:
		o.Rules = file.Section
	default:
		return fmt.Errorf("%s holds no rules: write them as in a protocol's audit section", o.rules)
	}
	return nil
}

func isProtocol(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > 16<<20 {
		return false // DecodeFile says what is wrong with it.
	}
	saved, _ := os.ReadFile(name)
	text, _ := plain.Decode(saved)
	return regexp.MustCompile(`(?m)^(tasks|task_list)\s*:`).Match(text)
}

func printAudits(w io.Writer, results []judge.Audited) error {
	verdicts := [][]string{{"TRIAL", "VERDICT", "WAS", "FINDINGS"}}
	findings := [][]string{{"TRIAL", "CALL", "RULE", "WITNESS", "VERDICT", "DETAIL"}}
	for _, result := range results {
		verdicts = append(verdicts, []string{result.ID, string(result.Verdict), string(result.Was), fmt.Sprint(len(result.Findings))})
		for _, f := range result.Findings {
			verdict := string(f.Verdict)
			if verdict == "" {
				verdict = "note"
			}
			findings = append(findings, []string{result.ID, format.Count(f.Call), f.Rule, f.Witness, verdict, f.Detail})
		}
	}
	if len(findings) > 1 {
		if err := cli.PrintTable(w, findings); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	return cli.PrintTable(w, verdicts)
}
