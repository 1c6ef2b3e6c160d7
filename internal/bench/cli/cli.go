// Package cli is the kvbench command, for any set of engines.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/boltwork/boltwork/internal/bench"
	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/report"
	"github.com/boltwork/boltwork/internal/bench/workload"
)

// The exit statuses.
const (
	exitOK = iota
	exitFinding
	exitUsage
)

// Main runs the command and exits.
func Main(engines ...engine.Engine) {
	runtime.MemProfileRate = 0 // --memprofile turns it on for the measured phase alone
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// The first signal ends the run tidily; a second one kills it.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr, engines))
}

// A failure is an error that is not the caller's fault.
type failure struct{ error }

func run(ctx context.Context, args []string, stdout, stderr io.Writer, engines []engine.Engine) int {
	opts := options{known: engines}
	cmd := &cobra.Command{
		Use:           "kvbench",
		Short:         "Measure Boltwork beside other stores, and check every answer",
		Long:          help(),
		Version:       version(),
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE:          func(*cobra.Command, []string) error { return opts.execute(ctx, stdout, stderr) },
	}
	cmd.CompletionOptions.DisableDefaultCmd = true
	opts.bind(cmd.Flags())
	cmd.SetArgs(append([]string{}, args...))
	cmd.SetOut(stdout)
	cmd.SetErr(stderr)
	switch err := cmd.Execute(); {
	case err == nil:
		return exitOK
	case errors.As(err, new(failure)):
		fmt.Fprintln(stderr, "kvbench:", err)
		return exitFinding
	default:
		fmt.Fprintf(stderr, "kvbench: %v\nRun 'kvbench --help' for usage.\n", err)
		return exitUsage
	}
}

func help() string {
	text := "kvbench measures Boltwork beside other stores, and checks every answer.\n\n" +
		"Workloads (those marked * run when none is named):\n"
	for _, w := range workload.All {
		mark := ' '
		if w.Core {
			mark = '*'
		}
		text += fmt.Sprintf("  %c %-15s %s\n", mark, w.Name, w.About)
	}
	return text
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (o *options) execute(ctx context.Context, stdout, stderr io.Writer) error {
	write, err := pickFormat(o.format)
	if err != nil {
		return err
	}
	var (
		result   report.Report
		cutShort error
	)
	if len(o.from) > 0 {
		err = merge(&result, o.from)
	} else if err = o.finishPlan(ctx); err == nil {
		result, cutShort = measure(ctx, &o.plan, stderr)
	}
	if err != nil {
		return err
	}
	problems := []error{cutShort}
	if len(result.Cases) > 0 {
		problems = append(problems, write(&result, stdout))
	}
	for _, finding := range result.Findings() {
		problems = append(problems, errors.New(finding))
	}
	if err := errors.Join(problems...); err != nil {
		return failure{err}
	}
	return nil
}

func merge(r *report.Report, paths []string) error {
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err == nil {
			err = r.Merge(text)
		}
		if err != nil {
			return fmt.Errorf("--from %s: %w", path, err)
		}
	}
	return nil
}

func measure(ctx context.Context, plan *bench.Plan, stderr io.Writer) (report.Report, error) {
	// The bar is drawn between turns only, so that it costs no engine anything.
	if f, ok := stderr.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		bar := progressbar.NewOptions(plan.Turns(), progressbar.OptionSetWriter(f), progressbar.OptionSetWidth(20),
			progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionClearOnFinish())
		defer func() { _ = bar.Finish() }()
		done := 0
		plan.Announce = func(turn string) {
			_ = bar.Set(done) // only the terminal can fail it
			bar.Describe(turn)
			done++
		}
	}
	cases, err := bench.Run(ctx, plan)
	machine := report.Machine{Go: runtime.Version(), OS: runtime.GOOS, Arch: runtime.GOARCH, Procs: runtime.GOMAXPROCS(0)}
	return report.Report{Machine: machine, Cases: cases}, err
}
