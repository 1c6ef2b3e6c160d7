package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/trace/check"
	"github.com/boltwork/boltwork/trace/top"
	"github.com/boltwork/boltwork/trace/view"
)

func traceCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "trace",
		Short: "Read a trace of locks and I/O",
		Long: `Read a trace of locks and I/O, as recorded by a trace.Tracer or kvbench --trace.

FILE is a trace or its JSON Lines form; "-" is standard input.`,
	}, tracePrintCommand(), traceCheckCommand(), traceTopCommand(), traceViewCommand())
}

// withTrace is withInput, with the input's name in what is wrong with it.
func withTrace(cmd *cobra.Command, path string, read func(io.Reader) error) error {
	return withInput(cmd, path, func(in input) error {
		err := read(in)
		if err != nil && !errors.As(err, new(*os.PathError)) {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		return err
	})
}

func traceCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Prove that each read and write ran under the right lock",
		Long: `Hold a trace to the ten rules of locking and durability.

The verdict is "ok", "violated", with the rule and the events that led to it, or
"inconclusive" if the trace is not whole. Only "ok" exits with 0.`,
		Args: cobra.ExactArgs(1),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return withTrace(cmd, args[0], func(r io.Reader) error {
				report, err := check.Trace(r)
				if err != nil {
					return err
				}
				_, err = fmt.Fprintln(cmd.OutOrStdout(), report)
				if report.Verdict != check.OK {
					return errFinding
				}
				return err
			})
		}),
	}
}

func traceTopCommand() *cobra.Command {
	var opts top.Options
	cmd := &cobra.Command{
		Use:     "top FILE",
		Short:   "Rank the contended ranges, and the transactions at fault",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error { return opts.Validate() },
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return withTrace(cmd, args[0], func(r io.Reader) error { return top.Write(cmd.OutOrStdout(), r, opts) })
		}),
	}
	cmd.Flags().IntVarP(&opts.Rows, "rows", "n", 10, "rows in each table")
	cmd.Flags().StringVar((*string)(&opts.By), "by", string(top.ByWait), "rank ranges and labels by wait, demotes or deadlocks")
	return cmd
}

func traceViewCommand() *cobra.Command {
	var opts view.Options
	var output string
	cmd := &cobra.Command{
		Use:     "view FILE -o PAGE.html",
		Short:   "Draw who waited for whom, as one HTML page",
		Example: "  boltwork trace view app.trace -o app.html --from 2s --to 2.5s",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(_ *cobra.Command, args []string) error {
			in, _ := os.Stat(args[0]) // a file that is missing is the same as none
			out, _ := os.Stat(output)
			if os.SameFile(in, out) {
				return errors.New("the page would overwrite the trace")
			}
			return opts.Validate()
		},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			opts.Title = args[0]
			var page bytes.Buffer // so that a bad trace leaves an older page alone
			if err := withTrace(cmd, args[0], func(r io.Reader) error { return view.Write(&page, r, opts) }); err != nil {
				return err
			}
			if output == "-" {
				_, err := page.WriteTo(cmd.OutOrStdout())
				return err
			}
			return os.WriteFile(output, page.Bytes(), 0o600)
		}),
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", `the page to write; "-" is standard output`)
	cmd.Flags().DurationVar(&opts.From, "from", 0, "draw only from this time in the trace")
	cmd.Flags().DurationVar(&opts.To, "to", 0, "draw only up to this time in the trace")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	return cmd
}
