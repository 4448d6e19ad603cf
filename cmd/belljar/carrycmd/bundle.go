package carrycmd

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/newfile"
	"github.com/belljar/belljar/orchestrator/bundle"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/traces/format"
)

type bundleOptions struct {
	bundle.Options
	shard, usd, arch, lock string
}

func newBundle() *cobra.Command {
	var options bundleOptions
	cmd := &cobra.Command{
		Use:   "bundle PROTOCOL --out FILE",
		Short: "Write one file that runs a study on an offline machine",
		Long: `Write one file with the lock, the inputs, the images and a belljar for the node.
Private inputs and keys stay behind. With a paid model, the bundle's share of the budget is set aside now,
and --node must name the one host that may spend it.

On the node:  tar -xf FILE belljar && ./belljar run FILE --out RUN
At home:      belljar merge RUN... --out MERGED`,
		Example: "  belljar bundle belljar.yaml --out all.bundle\n" +
			"  belljar bundle belljar.yaml --shard 2/4 --node gpu-2 --out 2.bundle",
		Args:              cli.Arguments(1, 1),
		ValidArgsFunction: cli.CompleteProtocol,
		RunE:              func(cmd *cobra.Command, args []string) error { return runBundle(cmd, args[0], options) },
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Out, "out", "", "the new `FILE` to write")
	flags.StringVar(&options.Node, "node", "",
		"the `NAME` of the only host that may run it; a paid model needs this, as hostname prints it")
	flags.StringVar(&options.shard, "shard", "1/1", "include only part `I/N` of the trials")
	flags.StringVar(&options.usd, "usd", "", "the bundle's share of the budget's `DOLLARS` (default: its trials' part)")
	flags.IntVar(&options.Requests, "requests", 0, "the bundle's share of the budget's requests (default: its trials' part)")
	flags.StringVar(&options.Program, "binary", "", "the belljar `FILE` to include (default: this one)")
	cli.ArchFlag(cmd, &options.arch, "node's")
	flags.StringVar(&options.lock, "lock", "", "refuse unless the lock has this `SHA256`")
	cli.EngineFlags(cmd)
	cli.JSONFlag(cmd)
	return cmd
}

func (o *bundleOptions) parse(cmd *cobra.Command) error {
	faults := []error{newfile.Unused(o.Out)}
	if o.Out == "" {
		faults = append(faults, errors.New("--out is missing: name a new file for the bundle"))
	}
	shard, shards, _ := strings.Cut(o.shard, "/")
	o.Shard, _ = strconv.Atoi(strings.TrimSpace(shard)) // What is not a number is 0.
	o.Shards, _ = strconv.Atoi(strings.TrimSpace(shards))
	if o.Shard < 1 || o.Shard > o.Shards {
		faults = append(faults, fmt.Errorf("--shard %s: write I/N, with I from 1 to N, as in --shard 1/4", o.shard))
	}
	if cmd.Flags().Changed("usd") {
		var err error
		if o.USD, err = money.Parse(o.usd); err != nil || o.USD <= 0 {
			faults = append(faults, fmt.Errorf("--usd %s: give an amount above zero, as in --usd 2.50", o.usd))
		}
	}
	if cmd.Flags().Changed("requests") && o.Requests < 1 {
		faults = append(faults, fmt.Errorf("--requests %d: give a number above zero", o.Requests))
	}
	return errors.Join(faults...)
}

func runBundle(cmd *cobra.Command, path string, options bundleOptions) error {
	if err := options.parse(cmd); err != nil {
		return err
	}
	freezeOptions, done := cli.FreezeOptions(cmd)
	defer done()
	freezeOptions.Arch = options.arch
	options.Freeze = freezeOptions
	var made *bundle.Written
	err := cli.Interruptible(cmd, func(ctx context.Context) error {
		frozen, err := freeze.LockForRun(ctx, path, options.lock, freezeOptions)
		if err == nil {
			made, err = bundle.Write(ctx, frozen.Lock, frozen.Source, options.Options)
		}
		return err
	})
	if err != nil {
		return err
	}
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, made)
	}
	consent := ""
	rows := [][]string{
		{"bundle", made.Path}, {"sha256", made.SHA256}, {"lock", made.Lock}, {"node", "linux/" + made.Arch},
		{"trials", strconv.Itoa(len(made.Trials))},
	}
	if made.Node != "" {
		rows = append(rows, []string{"host", made.Node})
	}
	if len(made.Withheld) > 0 {
		rows = append(rows, []string{"withheld", cli.Abridged(made.Withheld)})
	}
	if made.Share != nil {
		rows, consent = append(rows, []string{"share", made.Share.ID}), " --lock "+made.Lock
	}
	if err := cli.PrintTable(cmd.OutOrStdout(), rows); err != nil {
		return err
	}
	file := format.Argv([]string{filepath.Base(made.Path)})
	cli.Progress(cmd, "On the node: tar -xf %s belljar && ./belljar run %[1]s --out run%[2]s", file, consent)
	return nil
}
