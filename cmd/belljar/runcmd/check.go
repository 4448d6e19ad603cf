package runcmd

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/protocol/leaks"
	"github.com/belljar/belljar/traces/format"
)

func newCheck() *cobra.Command {
	var build bool
	var reuseDir string
	cmd := &cobra.Command{
		Use:   "check PROTOCOL",
		Short: "Validate a protocol, and show its trials and their highest possible cost",
		Long: `Validate a protocol, and show its plan, how its arms differ, its worst-case cost and what
its design can show. It also looks through all that a subject can see for the text of oracles,
canaries, .git and agents' instruction files. It starts no trial and writes no lock.
What it calls a leak is refused by freeze, run and bundle.

It exits 2 for a faulty protocol, and 1 if it finds a leak or the protocol no longer
matches the lock of a paid run.`,
		Example:           "  belljar check belljar.yaml",
		Args:              cli.Arguments(1, 1),
		ValidArgsFunction: cli.CompleteProtocol,
		RunE:              func(cmd *cobra.Command, args []string) error { return runCheck(cmd, args[0], reuseDir, build) },
	}
	cmd.Flags().BoolVar(&build, "build", false, "build missing images, to scan them for leaks too")
	cmd.Flags().StringVar(&reuseDir, "reuse", "", "show which trials of this `RUN` could be reused, and what the rest would cost")
	cli.EngineFlags(cmd)
	cli.JSONFlag(cmd)
	return cmd
}

// checkResult is all that check reports.
type checkResult struct {
	planSummary
	Findings []leaks.Finding `json:"sightings"`
	// UnscannedImages counts the images whose base has not been built, and so was not scanned.
	UnscannedImages int `json:"unscanned_images"`
	// Lock is the SHA-256 of the existing lock, if the protocol has not drifted from it.
	Lock     *string           `json:"lock"`
	Drift    []protocol.Change `json:"drift"`
	Warnings []string          `json:"warnings"`
}

func runCheck(cmd *cobra.Command, path, reuseDir string, build bool) error {
	frozen, err := freeze.Prepare(path, false)
	if err != nil {
		return err
	}
	if err := frozen.CheckVersions(cmd.Context()); err != nil {
		return err
	}
	result := checkResult{Drift: append([]protocol.Change{}, frozen.Drift...), Warnings: append([]string{}, frozen.Warnings...)}
	reused, err := previewReuse(cmd, reuseDir, frozen)
	if err != nil {
		return err
	}
	if result.planSummary, err = summarizePlan(frozen, reused); err != nil {
		return err
	}
	if isFrozen(frozen) {
		result.Lock = new(frozen.Previous.SHA256())
	} else if reused != nil {
		result.Warnings = append(result.Warnings, "what is reused is certain only once the protocol is frozen, "+
			"since an image that is built again or a new recording can differ")
	}
	freezeOptions, done := cli.FreezeOptions(cmd)
	defer done()
	findings, unscanned, err := frozen.Scan(cmd.Context(), build, freezeOptions)
	if err != nil {
		return err
	}
	result.Findings, result.UnscannedImages = append([]leaks.Finding{}, findings...), unscanned
	if cli.WantsJSON(cmd) {
		err = cli.PrintJSON(cmd, result)
	} else {
		_, err = io.WriteString(cmd.OutOrStdout(), plain.Text(result.text(frozen)))
	}
	refused := freeze.RefuseLeaks(findings)
	switch {
	case err != nil:
		return err
	case refused != nil:
		return cli.Unmet("%v", refused)
	case len(frozen.Drift) > 0 && frozen.Previous.Paid():
		return cli.Unmet("the protocol has drifted from its lock: restore it, or accept that with `belljar freeze %s`",
			frozen.Protocol.Path())
	}
	return nil
}

func (c checkResult) text(frozen *freeze.Frozen) string {
	var out strings.Builder
	c.write(&out, frozen)
	var lines []string
	rank := []leaks.Level{leaks.Leak, leaks.Caution, leaks.Decoy}
	for _, s := range slices.SortedStableFunc(slices.Values(c.Findings), func(a, b leaks.Finding) int {
		return slices.Index(rank, a.Level) - slices.Index(rank, b.Level)
	}) {
		lines = append(lines, plain.Line(s.String()))
	}
	lines = firstLines(lines)
	if len(lines) == 0 {
		lines = []string{"nothing found"}
	}
	if c.UnscannedImages > 0 {
		lines = append(lines, fmt.Sprintf("not scanned: the base of %s that no lock pins on this machine; add --build",
			format.Plural(c.UnscannedImages, "image")))
	}
	writeSection(&out, "Scan of what the agent can see, for answers and instructions", lines...)
	switch {
	case c.Lock != nil:
		writeSection(&out, "Lock", frozen.Protocol.LockPath()+" is up to date: "+*c.Lock)
	case len(c.Drift) > 0:
		writeSection(&out, "Lock", strings.Split(frozen.DescribeDrift(), "\n")...)
	}
	writeSection(&out, "Warnings", c.Warnings...)
	return out.String()
}
