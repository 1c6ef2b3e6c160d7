package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/internal/dump"
	"github.com/boltwork/boltwork/internal/status"
	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/stripe"
)

func dumpCommand() *cobra.Command {
	var out output
	cmd := &cobra.Command{
		Use:   "dump DIR [FILE]",
		Short: "Write the whole store as JSON Lines",
		Long: `Write the whole store as JSON Lines, with expiry times and sequences, to FILE or
to standard output. Text stays readable, and other bytes are kept exactly.

A dump is for reading and editing, and has no checksum. For safe keeping use backup.`,
		Example: `  boltwork dump data > data.jsonl
  boltwork dump data | gzip > data.jsonl.gz`,
		Args: operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if err := out.choose(cmd, append(args, "-")[1], args[0]); err != nil {
				return err
			}
			return withMeter(cmd, "dumping", func(m *meter) error {
				m.hidden.Store(out.mayReachScreen())
				return readStore(args[0], func(db *kv.DB) error {
					return out.write(func(w *bufio.Writer) error { return writeDump(cmd.Context(), w, db, m) })
				})
			})
		}),
	}
	out.addFlag(cmd)
	return cmd
}

// dataBytes estimates the size of a store's keys and values.
func dataBytes(db *kv.DB) int64 {
	_, total := status.Shards(db.Stats().Shards)
	return total.LiveBytes - total.Records*stripe.RecordOverhead
}

func writeDump(ctx context.Context, w *bufio.Writer, db *kv.DB, m *meter) error {
	m.total.Store(dataBytes(db))
	err := db.View(ctx, func(s *kv.Snapshot) error {
		var encoder dump.Encoder
		var line []byte
		sequences := db.Sequences()
		for _, name := range slices.Sorted(maps.Keys(sequences)) {
			line = encoder.AppendSequence(line, name, sequences[name])
		}
		if _, err := w.Write(line); err != nil {
			return err
		}
		for r := range s.Records(kv.All(), kv.NoCopy) {
			m.done.Add(int64(len(r.Key) + len(r.Value)))
			line = encoder.AppendRecord(line[:0], r)
			if _, err := w.Write(line); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		_, _ = w.WriteString(dump.Incomplete) // it fails only if w is what failed
	}
	return err
}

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
