package inspectcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/orchestrator/replay"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

// exitNotStarted is a shell's code for a command that it cannot find.
const exitNotStarted = 127

type shellOptions struct {
	replayFlags
	call int
	tty  bool
}

func newShell() *cobra.Command {
	var o shellOptions
	cmd := &cobra.Command{
		Use:   "shell RUN TRIAL [--at-call N] [-- CMD...]",
		Short: "Open a shell in a trial's container as it was at the end, or after a tool call",
		Long: `Replay a trial to the end of the subject's work, or until just after call N, and open a shell in its container,
as the subject and offline. With -- CMD, run that instead. The exit code is the command's. The run is not changed.`,
		Example: "  belljar shell run locks.baseline.1\n" +
			"  belljar shell run locks.baseline.1 --at-call 0 -- ls -l /work",
		ValidArgsFunction: cli.CompleteTrial,
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			if dash < 0 {
				dash = len(args)
			}
			if err := cli.Arguments(2, 2)(cmd, args[:dash]); err != nil {
				return err
			}
			if !cmd.Flags().Changed("at-call") {
				o.call = replay.End
			}
			return runShell(cmd, args[0], args[1], args[dash:], o)
		},
	}
	cmd.Flags().IntVar(&o.call, "at-call", 0, "the call after which to stop, if not at the end; 0 is the start")
	cmd.Flags().BoolVarP(&o.tty, "tty", "t", false, "give CMD a terminal, as the shell has")
	o.add(cmd)
	return cmd
}

func runShell(cmd *cobra.Command, dir, id string, argv []string, o shellOptions) error {
	terminal := term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
	if o.tty && !terminal {
		return errors.New("--tty needs a terminal as standard input and output")
	}
	if len(argv) == 0 {
		argv, o.tty = []string{"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}, terminal
	}
	run, err := traces.Open(dir)
	if err != nil {
		return err
	}
	defer run.Close()
	trials, err := trialsToReplay(cmd, run, []string{id})
	if err != nil {
		return err
	}
	trace, err := derive.Trace(run, trials[0].ID, 0)
	if err == nil {
		_, err = replay.SessionOfCall(trace, o.call)
	}
	if err != nil {
		return err
	}
	err = o.withReplayer(cmd, run, trials, func(ctx context.Context, replayer *replay.Replayer) error {
		return replayer.Stop(ctx, trace.ID, o.call, func(box *sandbox.Box, command sandbox.Command, soFar *replay.Comparison) error {
			if !soFar.Same {
				cli.Progress(cmd, "warning: the replay diverged on the way, so the workspace may not be as the subject had it")
				printComparison(cmd.ErrOrStderr(), soFar)
			}
			command.Argv, command.Stdin = argv, os.Stdin
			if o.tty {
				cli.Progress(cmd, "%s %s; nothing done here is kept", trace.ID, replay.Place(o.call))
				return runInTerminal(ctx, box, command)
			}
			stdout, stderr := newSafeWriter(os.Stdout), newSafeWriter(os.Stderr)
			defer stdout.Close()
			defer stderr.Close()
			command.Stdout, command.Stderr = stdout, stderr
			return runInBox(ctx, box, command, nil)
		})
	})
	if unreached := new(*replay.UnreachedError); errors.As(err, unreached) {
		printComparison(cmd.ErrOrStderr(), (*unreached).Comparison)
		return cli.Unmet("%w", err)
	}
	return err
}

// runInTerminal hands the user's terminal to the command: its keys, Ctrl-C among them, and its size.
func runInTerminal(ctx context.Context, box *sandbox.Box, command sandbox.Command) error {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return fmt.Errorf("taking over the terminal: %w", err)
	}
	defer term.Restore(int(os.Stdin.Fd()), before) //nolint:errcheck // It fails only once the terminal is gone.
	command.Terminal, command.Stdout = new(terminalSize()), os.Stdout
	command.Env = append(slices.Clone(command.Env), "TERM="+cmp.Or(os.Getenv("TERM"), "xterm"))
	return runInBox(ctx, box, command, resized)
}

func terminalSize() sandbox.Size {
	columns, rows, _ := term.GetSize(int(os.Stdout.Fd()))
	return sandbox.Size{Rows: uint16(cmp.Or(rows, 24)), Columns: uint16(cmp.Or(columns, 80))}
}

// runInBox runs a command to its end, and gives its exit code as an error.
func runInBox(ctx context.Context, box *sandbox.Box, command sandbox.Command, resized <-chan os.Signal) error {
	process, err := box.Start(ctx, command)
	if errors.Is(err, sandbox.ErrNotStarted) {
		return cli.ExitError{Code: exitNotStarted, Err: err}
	} else if err != nil {
		return cli.Unmet("%w", err)
	}
	defer context.AfterFunc(ctx, process.Kill)()
	for {
		select {
		case <-resized:
			_ = process.Resize(ctx, terminalSize()) // it fails only for a process that has just ended
			continue
		case <-process.Done():
		}
		ending, err := process.Wait()
		if err != nil {
			return cli.Unmet("%w", err)
		}
		if ending.Code != 0 {
			return cli.ExitError{Code: ending.Code}
		}
		return nil
	}
}
