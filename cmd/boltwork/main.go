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
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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
	cmd.SuggestionsMinimumDistance = 2
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		err := cobra.NoArgs(cmd, args)
		if err != nil && len(cmd.SuggestionsFor(args[0])) > 0 {
			return fmt.Errorf("%w; did you mean %s?", err, strings.Join(cmd.SuggestionsFor(args[0]), " or "))
		}
		return err
	}
	cmd.RunE = func(*cobra.Command, []string) error { return errors.New("a command is needed") }
	return cmd
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "boltwork",
		Short: "Inspect and maintain Boltwork stores and their traces",
		Long: `Inspect and maintain Boltwork stores and their traces.

A store is a directory. A command that reads one never creates or changes it, and
no command can use a store that a running program has open for writing.

The exit status is 0 for success, 1 for a finding or a failure, and 2 for a wrong
call. A FILE of "-" is standard input or output.`,
		Example: `  boltwork put data greeting hello
  boltwork get data greeting
  boltwork scan data --prefix greet
  boltwork backup data monday.backup`,
		Version:       "unknown",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		root.Version = info.Main.Version
	}
	root.SetFlagErrorFunc(explainFlagError)
	addSection(root, "Keys:", getCommand(), putCommand(), deleteCommand(), scanCommand())
	addSection(root, "Copies:", dumpCommand(), loadCommand(), backupCommand(), restoreCommand(), importCommand(), exportCommand())
	addSection(root, "Upkeep and diagnosis:", infoCommand(), checkCommand(), compactCommand(), salvageCommand(), walCommand(), traceCommand())
	return group(root)
}

// addSection adds commands that the help lists under one title.
func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

func explainFlagError(_ *cobra.Command, err error) error {
	if errors.As(err, new(*pflag.NotExistError)) {
		return fmt.Errorf(`%w (an argument that begins with "-" goes after "--")`, err)
	}
	return err
}

// operands requires the arguments that cmd.Use spells in capitals. One in
// brackets may be left out, and one with dots repeated.
func operands(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return fmt.Errorf("%s is missing", names[len(args)])
	case len(args) > len(names) && !strings.Contains(cmd.Use, "..."):
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	}
	for i, name := range names[:min(len(names), len(args))] {
		if args[i] == "" && (strings.Contains(name, "DIR") || strings.Contains(name, "FILE")) {
			return fmt.Errorf("%s is empty", strings.Trim(name, "[]"))
		}
	}
	return nil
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
		root.PrintErrln("boltwork:", printable(err.Error()))
		return 1
	}
	root.PrintErrf("boltwork: %s\nUsage: %s\nRun '%s --help' for more.\n", printable(err.Error()), cmd.UseLine(), cmd.CommandPath())
	return 2
}

func main() {
	cobra.EnableCommandSorting = false
	signal.Ignore(syscall.SIGPIPE) // so that a closed pipe unwinds like any error
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
