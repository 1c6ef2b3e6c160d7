package main

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/internal/status"
	"github.com/boltwork/boltwork/kv"
)

func salvageCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "salvage DIR NEWDIR",
		Short: "Copy what is readable of a damaged store into a new one",
		Long: `Copy what is readable of the store in DIR into a new store in NEWDIR, which must be
missing or hold no keys. DIR is not changed.

The ranges of keys and the commits that are lost are listed, and the exit status is
then 1. The new store is there all the same.`,
		Example: "  boltwork salvage data rescued > lost.txt",
		Args:    operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			var report kv.SalvageReport
			err := withMeter(cmd, "salvaging", func(*meter) error {
				return makingDir(args[1], func() (err error) {
					report, err = kv.Salvage(cmd.Context(), args[0], args[1])
					return err
				})
			})
			if err != nil {
				return explainOccupied(err, args[1])
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), describeSalvage(report))
			} else {
				err = buffered(cmd.OutOrStdout(), func(w *bufio.Writer) error { return printSalvage(w, report) })
			}
			if !report.Complete() {
				return fmt.Errorf("the new store in %s may lack some of the data", args[1])
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// explainOccupied words the refusal to make a store where there is data.
func explainOccupied(err error, dir string) error {
	if errors.Is(err, kv.ErrExists) {
		return fmt.Errorf("%s already holds data; name a new directory", dir)
	}
	return err
}

func printSalvage(w *bufio.Writer, r kv.SalvageReport) error {
	fmt.Fprintln(w, "copied", count(r.Records, "record"))
	for _, lost := range r.Lost {
		fmt.Fprintln(w, printable(lost.String()))
	}
	for _, lost := range r.LostCommits {
		fmt.Fprintln(w, printable(lost.String()))
	}
	if r.Manifest != "" {
		fmt.Fprintf(w, "the manifest is of no use: %s; so a stale shard or a missing log would go unnoticed, "+
			"and sequences may give out ids again\n", printable(r.Manifest))
	} else if r.Complete() {
		fmt.Fprintln(w, "nothing is lost")
	}
	return nil
}

type salvageInfo struct {
	Complete    bool          `json:"complete"`
	Records     int64         `json:"records"`
	Lost        []lostRange   `json:"lost"`
	LostCommits []lostCommits `json:"lost_commits"`
	Manifest    string        `json:"manifest,omitempty"`
}

type lostRange struct {
	Range    status.Range `json:"range"`
	Doubtful bool         `json:"doubtful"`
	Reason   string       `json:"reason"`
}

type lostCommits struct {
	First  uint64 `json:"first"`
	Last   uint64 `json:"last,omitempty"`
	Reason string `json:"reason"`
}

func describeSalvage(r kv.SalvageReport) salvageInfo {
	info := salvageInfo{r.Complete(), r.Records, []lostRange{}, []lostCommits{}, r.Manifest}
	for _, lost := range r.Lost {
		info.Lost = append(info.Lost, lostRange{status.RangeOf(lost.Range), lost.Doubtful, lost.Reason})
	}
	for _, lost := range r.LostCommits {
		info.LostCommits = append(info.LostCommits, lostCommits(lost))
	}
	return info
}
