package main

import (
	"bufio"
	"context"
	"maps"
	"slices"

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
