package runcmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces/format"
)

type freezeOptions struct {
	update bool
	arch   string
}

func newFreeze() *cobra.Command {
	var options freezeOptions
	cmd := &cobra.Command{
		Use:   "freeze PROTOCOL",
		Short: "Pin every input of a protocol by its hash, in a lock file",
		Long: `Resolve every input to a hash, build the images, plan the trials, and write the lock
beside the protocol. It prints the lock's SHA-256, which a paid run takes as --lock.
It refuses a protocol in which a subject could see an oracle or a canary: see belljar check.

An existing lock keeps its images, seed and supervisor until --update.`,
		Example:           "  belljar freeze belljar.yaml\n  belljar run belljar.yaml --out run --lock \"$(belljar freeze belljar.yaml)\"",
		Args:              cli.Arguments(1, 1),
		ValidArgsFunction: cli.CompleteProtocol,
		RunE:              func(cmd *cobra.Command, args []string) error { return runFreeze(cmd, args[0], options) },
	}
	cmd.Flags().BoolVar(&options.update, "update", false,
		"keep nothing that the existing lock pins; that includes images, versions, recordings and the seed")
	cli.ArchFlag(cmd, &options.arch, "images'")
	cli.EngineFlags(cmd)
	cli.JSONFlag(cmd)
	return cmd
}

func runFreeze(cmd *cobra.Command, path string, options freezeOptions) error {
	if options.arch != "" && options.arch != "amd64" && options.arch != "arm64" {
		return fmt.Errorf("there is no architecture %q: use --arch amd64 or --arch arm64", options.arch)
	}
	freezeOptions, done := cli.FreezeOptions(cmd)
	defer done()
	freezeOptions.Update, freezeOptions.Arch = options.update, options.arch
	frozen, err := freeze.Freeze(cmd.Context(), path, freezeOptions)
	if err != nil {
		return err
	}
	hash, trials := frozen.Lock.SHA256(), len(frozen.Lock.Plan)
	changed := frozen.Previous == nil || frozen.Previous.SHA256() != hash
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, map[string]any{
			"sha256": hash, "path": frozen.Protocol.LockPath(), "trials": trials, "changed": changed,
			"drift": append([]protocol.Change{}, frozen.Drift...),
		})
	}
	if changed {
		cli.Progress(cmd, "wrote %s, with %s", frozen.Protocol.LockPath(), format.Plural(trials, "trial"))
	} else {
		cli.Progress(cmd, "%s is up to date", frozen.Protocol.LockPath())
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), hash)
	return err
}
