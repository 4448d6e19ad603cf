package runcmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/gateway/ledger"
	"github.com/belljar/belljar/internal/home"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces/format"
)

type ledgerOptions struct {
	reason   string
	usd      string
	requests int
}

func newLedger() *cobra.Command {
	var o ledgerOptions
	cmd := &cobra.Command{
		Use:   "ledger [BUDGET]",
		Short: "Show what each budget has spent",
		Long: "Show what each budget has spent, or one budget in full. BUDGET is a budget's id or a protocol file.\n" +
			"The ledgers are outside every run, in the state folder that BELLJAR_HOME moves.",
		Example: "  belljar ledger\n  belljar ledger belljar.yaml\n" +
			"  belljar ledger raise belljar.yaml --usd 10 --reason \"a second batch\"\n" +
			"  belljar ledger review belljar.yaml --reason \"the bill shows no charge\"",
		Args:              cli.Arguments(0, 1),
		ValidArgsFunction: completeBudget,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return listLedgers(cmd)
			}
			return showLedger(cmd, args[0], noChange)
		},
	}
	cli.JSONFlag(cmd)
	// addChange adds a subcommand that changes a ledger, and so needs a reason.
	addChange := func(use, short string, count int, do func(*cobra.Command, *ledger.Ledger, []string) error) *cobra.Command {
		sub := &cobra.Command{
			Use: use, Short: short, Args: cli.Arguments(count, count), ValidArgsFunction: completeBudget,
			RunE: func(cmd *cobra.Command, args []string) error {
				if o.reason == "" {
					return errors.New("give --reason: it stays in the ledger")
				}
				return showLedger(cmd, args[0], func(l *ledger.Ledger) error { return do(cmd, l, args) })
			},
		}
		sub.Flags().StringVar(&o.reason, "reason", "", "the reason to record")
		cli.JSONFlag(sub)
		cmd.AddCommand(sub)
		return sub
	}
	raise := addChange("raise BUDGET", "Set a higher total for a budget", 1, func(cmd *cobra.Command, l *ledger.Ledger, _ []string) error {
		return raiseLedger(cmd, l, o)
	})
	raise.Flags().StringVar(&o.usd, "usd", "", "the new total of dollars")
	raise.Flags().IntVar(&o.requests, "requests", 0, "the new total of requests")
	addChange("review BUDGET", "Record that you have checked uncertain charges, so that paid runs can start again", 1,
		func(cmd *cobra.Command, l *ledger.Ledger, _ []string) error {
			charges, err := l.Review(o.reason)
			for _, charge := range charges {
				cli.Progress(cmd, "Reviewed: %s", charge)
			}
			if err == nil && len(charges) == 0 {
				cli.Progress(cmd, "No charge awaits review.")
			}
			return err
		})
	addChange("return BUDGET SHARE", "Return an abandoned bundle's unspent share to the budget", 2,
		func(_ *cobra.Command, l *ledger.Ledger, args []string) error {
			_, err := l.SettleShare(args[1], ledger.Report{Final: true}, o.reason)
			return err
		})
	return cmd
}

func raiseLedger(cmd *cobra.Command, l *ledger.Ledger, o ledgerOptions) error {
	var to ledger.Limit
	if cmd.Flags().Changed("usd") {
		usd, err := money.Parse(o.usd)
		if err != nil {
			return fmt.Errorf("--usd: %w", err)
		}
		to.USD = &usd
	}
	if cmd.Flags().Changed("requests") {
		to.Requests = &o.requests
	}
	if to == (ledger.Limit{}) {
		return errors.New("give the new total with --usd, --requests or both")
	}
	return l.Raise(to, o.reason)
}

func completeBudget(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	state, err := home.State()
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ids, _ := ledger.IDs(state) // On an error, offer the ids that could be read.
	return ids, cobra.ShellCompDirectiveDefault
}

// budgetID takes a budget's id, or a protocol file for the id of its budget.
func budgetID(state, name string) (string, error) {
	if ledger.Exists(state, name) {
		return name, nil
	}
	if _, err := os.Stat(name); err != nil {
		return "", fmt.Errorf("%q is neither a protocol file nor a budget with a ledger in %s: `belljar ledger` lists them", name, state)
	}
	p, err := protocol.Load(name)
	switch {
	case err != nil:
		return "", err
	case p.Budget == nil:
		return "", fmt.Errorf("%s has no budget", name)
	case !ledger.Exists(state, p.Budget.ID):
		return "", fmt.Errorf("the budget %q has no ledger in %s yet: its first paid run opens one", p.Budget.ID, state)
	}
	return p.Budget.ID, nil
}

func noChange(*ledger.Ledger) error { return nil }

func ledgerStatus(state, id string, change func(*ledger.Ledger) error) (status ledger.Status, err error) {
	l, err := ledger.Find(state, id)
	if err != nil {
		return status, err
	}
	if err = change(l); err == nil {
		status, err = l.Status()
	}
	return status, errors.Join(err, l.Close())
}

// showLedger makes a change to a budget's ledger, and prints what it then holds.
func showLedger(cmd *cobra.Command, name string, change func(*ledger.Ledger) error) error {
	state, err := home.State()
	if err != nil {
		return err
	}
	id, err := budgetID(state, name)
	if err != nil {
		return err
	}
	status, err := ledgerStatus(state, id, change)
	if err != nil {
		return err
	}
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, status)
	}
	return printLedger(cmd.OutOrStdout(), status)
}

func listLedgers(cmd *cobra.Command) error {
	state, err := home.State()
	if err != nil {
		return err
	}
	ids, failures := ledger.IDs(state)
	all := []ledger.Status{}
	rows := [][]string{{"BUDGET", "USD", "OF", "REQUESTS", "OF", "UNCERTAIN USD", "TO REVIEW"}}
	for _, id := range ids {
		s, err := ledgerStatus(state, id, noChange)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		limit := "-"
		if s.Limit.USD != nil {
			limit = s.Limit.USD.String()
		}
		all = append(all, s)
		rows = append(rows, []string{
			s.ID, s.Used.USD.String(), limit, strconv.Itoa(s.Used.Requests), format.Count(s.Limit.Requests),
			s.Uncertain.USD.String(), strconv.Itoa(len(s.Unreviewed)),
		})
	}
	switch {
	case cli.WantsJSON(cmd):
		err = cli.PrintJSON(cmd, all)
	case len(all) > 0:
		err = cli.PrintTable(cmd.OutOrStdout(), rows)
	case failures == nil:
		cli.Progress(cmd, "There is no ledger in %s: a paid run opens one.", state)
	}
	return errors.Join(err, failures)
}

func printLedger(w io.Writer, s ledger.Status) error {
	rows := [][]string{{"Budget", s.ID}, {"Limit", s.Limit.String()}, {"Used", s.Used.String()}}
	for _, part := range []struct {
		name   string
		amount ledger.Amount
	}{{"  uncertain", s.Uncertain}, {"  set aside", s.SetAside}, {"In flight", s.InFlight}} {
		if part.amount != (ledger.Amount{}) {
			rows = append(rows, []string{part.name, part.amount.String()})
		}
	}
	if err := cli.PrintTable(w, append(rows, []string{"File", s.Path})); err != nil {
		return err
	}
	fmt.Fprintln(w)
	for _, act := range s.Acts {
		line := act.Time.Format(time.RFC3339) + "  " + act.What
		if act.Reason != "" {
			line += ": " + act.Reason
		}
		fmt.Fprintln(w, plain.Line(line))
	}
	if len(s.Blocking(false)) > 0 {
		fmt.Fprintln(w, "\nNo new paid run starts until `belljar ledger review` has recorded a review of:")
	} else if len(s.Unreviewed) > 0 {
		fmt.Fprintln(w, "\nThese stay charged. Only a run with `retries: 0` needs a `belljar ledger review` of them first:")
	}
	for _, charge := range s.Unreviewed {
		fmt.Fprintln(w, plain.Line(charge.Time.Format(time.RFC3339)+"  "+charge.String()))
	}
	return nil
}
