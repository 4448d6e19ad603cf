// Command belljar runs controlled experiments on coding agents.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/carrycmd"
	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/cmd/belljar/imagecmd"
	"github.com/belljar/belljar/cmd/belljar/inspectcmd"
	"github.com/belljar/belljar/cmd/belljar/runcmd"
	"github.com/belljar/belljar/cmd/belljar/scorecmd"
	"github.com/belljar/belljar/internal/debuglog"
	"github.com/belljar/belljar/internal/plain"
)

func main() { os.Exit(execute()) }

// newRoot gives the command line's commands. Help lists each group in the order of use.
func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:           "belljar",
		Short:         "Run controlled experiments on coding agents",
		Version:       cli.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	addGroup("Define and run:", runcmd.Commands()...)
	addGroup("Inspect:", inspectcmd.Commands()...)
	addGroup("Score and report:", scorecmd.Commands()...)
	addGroup("Move and exchange:", append(carrycmd.Commands(), imagecmd.Command())...)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(helpTopics()...)
	root.PersistentFlags().Bool("verbose", false, "write a debug log to standard error")
	return root
}

// execute runs the command line and returns the exit code.
func execute() int {
	root := newRoot()
	flushLog := func() {}
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) {
		if verbose, _ := root.PersistentFlags().GetBool("verbose"); verbose {
			flushLog = debuglog.Enable(os.Stderr)
			slog.Debug("command.started", "command", cmd.CommandPath(), "version", cli.Version())
		}
	}
	err := root.Execute()
	flushLog()
	if err == nil {
		return 0
	}
	exit := cli.ExitError{Code: cli.ExitUsage, Err: err}
	errors.As(err, &exit)
	if exit.Err != nil {
		fmt.Fprintln(os.Stderr, "belljar:", plain.Text(err.Error()))
	}
	return exit.Code
}
