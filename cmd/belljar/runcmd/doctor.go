package runcmd

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/home"
	"github.com/belljar/belljar/sandbox/conformance"
	"github.com/belljar/belljar/sandbox/supervisor"
)

func newDoctor() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Test that this machine can isolate trials and enforce their limits",
		Long: "Doctor starts small containers and tests their isolation and limits from the inside.\n" +
			"It needs no protocol, no key and no download.",
		Example: "  belljar doctor\n  belljar doctor --engine containerd --all",
		Args:    cli.Arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDoctor(cmd, all) },
	}
	cli.EngineFlags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "run the slow tests too")
	cli.JSONFlag(cmd)
	return cmd
}

// doctorReport is what doctor prints.
type doctorReport struct {
	OK     bool          `json:"ok"`
	Checks []doctorCheck `json:"checks"`
}

type doctorCheck struct {
	Name   string `json:"name"`
	Status string `json:"status"` // ok, failed, or unenforced for a limit that the engine does not offer
	Detail string `json:"detail"`
}

// add records a check's outcome, and says whether it passed.
func (d *doctorReport) add(name, detail string, err error) bool {
	if err != nil {
		d.OK, d.Checks = false, append(d.Checks, doctorCheck{name, "failed", err.Error()})
	} else {
		d.Checks = append(d.Checks, doctorCheck{name, "ok", detail})
	}
	return err == nil
}

func runDoctor(cmd *cobra.Command, all bool) error {
	if err := cli.CheckEngineFlags(cmd); err != nil {
		return err
	}
	ctx, stop := cli.UntilInterrupted(cmd)
	defer stop()
	cmd.SetContext(ctx)

	d := doctorReport{OK: true}
	dir, err := writableFolder(home.State)
	d.add("state folder", dir, err)
	dir, err = writableFolder(home.Cache)
	d.add("cache folder", dir, err)
	checkEngine(cmd, all, &d)
	if ctx.Err() != nil {
		return cli.ExitError{Code: cli.ExitInterrupted}
	}

	rows := [][]string{{"CHECK", "STATUS", "DETAIL"}}
	for _, check := range d.Checks {
		rows = append(rows, []string{check.Name, check.Status, check.Detail})
	}
	err = cli.PrintResult(cmd, d, rows)
	if err == nil && !d.OK {
		return cli.Unmet("this machine is not fit to run trials: see the failed checks")
	}
	return err
}

func writableFolder(locate func() (string, error)) (string, error) {
	dir, err := locate()
	if err != nil {
		return "", err
	}
	var file *os.File
	err = os.MkdirAll(dir, 0o755)
	if err == nil {
		file, err = os.CreateTemp(dir, "doctor")
	}
	if err != nil {
		return "", fmt.Errorf("%w: set BELLJAR_HOME to a folder that you can write", err)
	}
	return dir, errors.Join(file.Close(), os.Remove(file.Name()))
}

// checkEngine stops at the first failure that the later checks depend on.
func checkEngine(cmd *cobra.Command, all bool, d *doctorReport) {
	ctx := cmd.Context()
	engine, err := cli.OpenEngine(cmd)
	if err != nil {
		d.add("engine", "", err)
		return
	}
	defer engine.Close()
	info, err := engine.Info(ctx)
	if !d.add("engine", fmt.Sprintf("%s %s on %s", info.Name, info.Version, info.Arch), err) {
		return
	}
	path, sum, err := supervisor.Binary(ctx, info.Arch)
	if !d.add("supervisor", "sha256:"+sum, err) {
		return
	}
	scratch := filepath.Join(filepath.Dir(path), "doctor-"+rand.Text()) // in the cache, beside the supervisor
	defer os.RemoveAll(scratch)
	image, err := conformance.Image(scratch, info.Arch, path)
	if err == nil {
		err = engine.Load(ctx, image)
	}
	if !d.add("image", image.Digest, err) {
		return
	}
	for _, check := range conformance.Checks() {
		if check.Limit != "" && slices.Contains(info.Delegated, check.Limit) {
			d.Checks = append(d.Checks, doctorCheck{check.Name, "unenforced", "the engine's own settings decide it, not the protocol"})
		} else if (check.Quick || all) && ctx.Err() == nil {
			detail, err := check.Run(ctx, engine, image)
			d.add(check.Name, detail, err)
		}
	}
}
