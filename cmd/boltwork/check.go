package main

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/internal/status"
	"github.com/boltwork/boltwork/kv"
)

type checkReport struct {
	OK      bool         `json:"ok"`
	Shards  int          `json:"shards"`
	Records int64        `json:"records"`
	Damage  []damageInfo `json:"damage"`
}

type damageInfo struct {
	Path   string        `json:"path"`
	Offset int64         `json:"offset,omitempty"`
	Range  *status.Range `json:"range,omitempty"`
	Reason string        `json:"reason"`
}

func checkCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Verify every file of the store",
		Long: `Read the manifest, the log and every shard in full, and verify them.

Each damaged file is named, with the keys that it holds, and the exit status is 1.`,
		Example: "  boltwork check data || boltwork salvage data rescued",
		Args:    operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			report := checkReport{Damage: []damageInfo{}}
			err := report.take(withMeter(cmd, "checking", func(*meter) error {
				return readStore(args[0], func(db *kv.DB) error {
					shards, total := status.Shards(db.Stats().Shards)
					report.Shards, report.Records = len(shards), total.Records
					return db.Check(cmd.Context())
				})
			}))
			if err != nil && len(report.Damage) == 0 {
				return err
			}
			return report.conclude(cmd, asJSON, err)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// take moves the damage in err to the report, and returns the rest of err.
func (r *checkReport) take(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var rest []error
		for _, err := range joined.Unwrap() {
			rest = append(rest, r.take(err))
		}
		return errors.Join(rest...)
	}
	if found, ok := errors.AsType[*kv.CorruptError](err); ok {
		r.Damage = append(r.Damage, describeDamage(found))
		return nil
	}
	return err
}

// conclude prints the report. A failure to do so never hides a finding.
func (r *checkReport) conclude(cmd *cobra.Command, asJSON bool, failure error) (err error) {
	if r.OK = len(r.Damage) == 0; asJSON {
		err = printJSON(cmd.OutOrStdout(), r)
	} else {
		err = buffered(cmd.OutOrStdout(), r.print)
	}
	if r.OK {
		return err
	}
	return errors.Join(failure, errors.New("the store is damaged: restore a backup, or copy what is readable with boltwork salvage"))
}

func (r *checkReport) print(w *bufio.Writer) error {
	if r.OK {
		fmt.Fprintf(w, "ok: %s in %s\n", count(r.Records, "record"), count(r.Shards, "shard"))
	}
	for _, d := range r.Damage {
		fmt.Fprintln(w, "damaged:", d)
	}
	return nil
}

func describeDamage(e *kv.CorruptError) damageInfo {
	d := damageInfo{Path: e.Path, Offset: e.Offset, Reason: e.Reason}
	if e.Range != nil {
		d.Range = new(status.RangeOf(*e.Range))
	}
	return d
}

func (d damageInfo) String() string {
	where := d.Path
	if d.Offset > 0 {
		where += fmt.Sprintf(" at offset %d", d.Offset)
	}
	if d.Range != nil {
		where += ", keys " + d.Range.Text
	}
	return printable(where + ": " + d.Reason)
}
