package main

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/internal/dump"
	"github.com/boltwork/boltwork/kv"
)

func walCommand() *cobra.Command {
	var format recordFormat
	cmd := &cobra.Command{
		Use:   "wal DIR",
		Short: "Print the commits that are waiting in the log",
		Long: `Print the commits that opening the store would replay, a line for each write: the
commit's number, what it did, and to what. A store that was closed has none.

No shard is read, so this works on many a store that cannot be opened.`,
		Example: `  boltwork wal data
  boltwork wal data --json | jq 'select(.key == "account/7")'`,
		Args: operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			empty := true
			err := buffered(cmd.OutOrStdout(), func(w *bufio.Writer) error {
				for entry, err := range kv.ReadLog(args[0]) {
					if err := cmp.Or(err, cmd.Context().Err()); err != nil {
						return err
					}
					empty = false
					if _, err := w.Write(format.appendEntry(w.AvailableBuffer(), entry)); err != nil {
						return err
					}
				}
				return nil
			})
			if err == nil && empty {
				tell(cmd, "the log has nothing to replay: every commit is in the shards")
			}
			return err
		}),
	}
	format.addFlags(cmd)
	cmd.Flags().BoolVarP(&format.keysOnly, "keys-only", "k", false, "leave out the values")
	return cmd
}

func (f recordFormat) appendEntry(b []byte, e kv.LogEntry) []byte {
	for _, c := range e.Changes {
		switch c.Kind {
		case kv.KeyPut:
			b = f.appendWrite(b, e.Seq, "put", f.describeRecord(c.Record))
		case kv.KeyDeleted:
			key := f
			key.keysOnly = true
			b = f.appendWrite(b, e.Seq, "delete", key.describeRecord(c.Record))
		case kv.RangeDeleted:
			b = f.appendWrite(b, e.Seq, "delete-range", f.describeRange(c.Range))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.Reserved)) {
		b = f.appendWrite(b, e.Seq, "reserve", f.describeSequence(name, e.Reserved[name]))
	}
	if e.Loaded != nil {
		b = f.appendWrite(b, e.Seq, "load", f.describeRange(*e.Loaded))
	}
	return b
}

// appendWrite puts two more fields in front of those of a line.
func (f recordFormat) appendWrite(b []byte, seq uint64, op string, line []byte) []byte {
	if f.json {
		return append(fmt.Appendf(b, `{"commit":%d,"op":"%s",`, seq, op), line[len("{"):]...)
	}
	return append(fmt.Appendf(b, "%d\t%s\t", seq, op), line...)
}

func (f recordFormat) describeRecord(r kv.Record) []byte {
	line := f.appendLine(nil, r)
	if f.json || r.Expires.IsZero() {
		return line
	}
	return fmt.Appendf(line[:len(line)-1], "\texpires %s\n", r.Expires.UTC().Format(time.RFC3339Nano))
}

func (f recordFormat) describeRange(r kv.Range) []byte {
	if f.json {
		return f.encoder().AppendRange(nil, r)
	}
	line := appendColumn(nil, r.Start, f.hexKeys)
	if r.End != nil {
		line = appendColumn(append(line, '\t'), r.End, f.hexKeys)
	}
	return append(line, '\n')
}

func (f recordFormat) describeSequence(name string, last uint64) []byte {
	if f.json {
		return dump.Encoder{}.AppendSequence(nil, name, last)
	}
	return fmt.Appendf(appendColumn(nil, []byte(name), false), "\t%d\n", last)
}
