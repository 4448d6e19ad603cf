package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// The exit codes. An error that is not an ExitError is bad usage or input.
const (
	ExitUnmet       = 1
	ExitUsage       = 2
	ExitInterrupted = 130
)

// ExitError sets the exit code. With a nil Err, nothing more is printed.
type ExitError struct {
	Code int
	Err  error
}

func (e ExitError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("exit %d", e.Code)
	}
	return e.Err.Error()
}

func (e ExitError) Unwrap() error { return e.Err }

// Unmet returns the error for exit code 1, which says that a check does not hold, or that work is left undone.
func Unmet(format string, args ...any) error {
	return ExitError{Code: ExitUnmet, Err: fmt.Errorf(format, args...)}
}

// Arguments accepts from least to most arguments, or any number from least if most is negative.
func Arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) >= least && (most < 0 || len(args) <= most) {
			return nil
		}
		usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		if len(args) < least {
			return fmt.Errorf("too few arguments: write `%s`, or see `%s --help`", usage, cmd.CommandPath())
		}
		return fmt.Errorf("the argument %q is one too many: write `%s`", args[most], usage)
	}
}

// Interruptible runs work with a context that Ctrl-C cancels, so that it can remove what it has written.
func Interruptible(cmd *cobra.Command, work func(context.Context) error) error {
	ctx, stop := UntilInterrupted(cmd)
	defer stop()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		return ExitError{Code: ExitInterrupted, Err: errors.New("interrupted, so nothing was written")}
	}
	return err
}

// UntilInterrupted returns the command's context, which Ctrl-C or SIGTERM cancels.
func UntilInterrupted(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
}
