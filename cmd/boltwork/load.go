package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/internal/dump"
	"github.com/boltwork/boltwork/kv"
)

func loadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "load DIR FILE",
		Short: "Put the records of a JSON Lines file",
		Long: `Put the records of a JSON Lines file, such as dump writes:

  {"key":"greeting","value":"hello"}
  {"key_hex":"00ff","value_base64":"3q2+7w==","expires":"2030-01-02T03:04:05Z"}

They may be in any order and larger than memory. A record replaces the value that
its key has in the store or on an earlier line; other keys stay. A store is
created if DIR is missing or empty. If any line is bad, nothing is loaded.`,
		Example: `  boltwork load data data.jsonl
  gunzip < data.jsonl.gz | boltwork load data -`,
		Args: operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			var l loader
			err := withInput(cmd, args[1], func(in input) error {
				return fillStore(cmd, args[0], func(db *kv.DB) error {
					return withMeter(cmd, "loading", func(m *meter) error { return l.load(cmd.Context(), db, in, m) })
				})
			})
			if err == nil {
				tell(cmd, "loaded %v", l)
			}
			return err
		}),
	}
}

// A loader counts what it loads.
type loader struct {
	records, expired int64
	sequences        int
}

func (l *loader) load(ctx context.Context, db *kv.DB, in input, m *meter) error {
	file, now := dump.NewReader(in.metered(m)), time.Now()
	err := db.Load(ctx, func(yield func(kv.Record, error) bool) {
		for r, err := range dump.Ahead(file.Records()) {
			if l.records++; !r.Expires.IsZero() && !r.Expires.After(now) {
				l.expired++
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
		// After the last line has proved good, and before the records commit: ids that
		// are skipped do no harm, but ids given out twice would.
		l.sequences = len(file.Sequences)
		for name, last := range file.Sequences {
			if err := db.AdvanceID(ctx, name, last); err != nil {
				yield(kv.Record{}, err)
				return
			}
		}
	})
	if errors.As(err, new(*dump.LineError)) {
		return fmt.Errorf("nothing was loaded: %s: %w", in.name, err)
	}
	return err
}

func (l loader) String() string {
	s := count(l.records, "record")
	if l.expired > 0 {
		s += fmt.Sprintf(" (%d had already expired)", l.expired)
	}
	if l.sequences > 0 {
		s += " and " + count(l.sequences, "sequence")
	}
	return s
}
