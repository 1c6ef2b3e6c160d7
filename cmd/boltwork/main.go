// Command boltwork inspects and maintains Boltwork stores and their traces.
//
// It exits with 0 for success, 1 for a finding or a failure, and 2 for a wrong
// call. Data goes to standard output, and messages to standard error.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

// errFinding ends a command with status 1 when its output has already said why.
var errFinding = errors.New("finding")

// A failure is an error from a command that was called rightly. Every other
// error, whether from cobra, Args or PreRunE, is a wrong call.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// action makes a command's RunE, whose errors exit with status 1.
func action(run func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := run(cmd, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// group makes cmd a parent of commands, which it is a wrong call to run alone.
func group(cmd *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(commands...)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) error { return errors.New("a command is needed") }
	return cmd
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "boltwork",
		Short:         "Inspect and maintain Boltwork stores and their traces",
		Version:       "unknown",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		root.Version = info.Main.Version
	}
	return group(root,
		traceCommand(),
	)
}

// run executes one call and returns its exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case errors.Is(err, errFinding):
		return 1
	case err == nil, errors.Is(err, syscall.EPIPE): // the reader has all that it wants
		return 0
	case errors.Is(err, context.Canceled):
		root.PrintErrln("boltwork: interrupted")
		return 1
	case errors.As(err, new(failure)):
		root.PrintErrln("boltwork:", err)
		return 1
	}
	root.PrintErr(fmt.Sprintf("boltwork: %v\n\n%s", err, cmd.UsageString()))
	return 2
}

func main() {
	signal.Ignore(syscall.SIGPIPE) // so that a closed pipe unwinds like any error
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
