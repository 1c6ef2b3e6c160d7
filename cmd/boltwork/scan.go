package main

import (
	"bufio"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/internal/dump"
	"github.com/boltwork/boltwork/kv"
)

// A recordFormat is how get and scan print a record.
type recordFormat struct {
	spelling
	json, keysOnly bool
}

func (f *recordFormat) addFlags(cmd *cobra.Command) {
	f.spelling.addFlags(cmd)
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON as dump does, with any expiry")
}

func (f recordFormat) encoder() dump.Encoder {
	return dump.Encoder{HexKeys: f.hexKeys, HexValues: f.hexValues, KeysOnly: f.keysOnly}
}

func (f recordFormat) appendLine(b []byte, r kv.Record) []byte {
	if f.json {
		return f.encoder().AppendRecord(b, r)
	}
	if b = appendColumn(b, r.Key, f.hexKeys); !f.keysOnly {
		b = appendColumn(append(b, '\t'), r.Value, f.hexValues)
	}
	return append(b, '\n')
}

type scanCall struct {
	recordFormat
	reverse, count, buckets bool
	limit                   int64
	keys                    kv.Range
	in                      bucketPath
}

func scanCommand() *cobra.Command {
	var c scanCall
	cmd := &cobra.Command{
		Use:   "scan DIR",
		Short: "Print keys and values in order",
		Long: `Print keys in order, a line each, with a tab and the value.

A key or a value that is not plain text on one line is quoted as in Go.`,
		Example: `  boltwork scan data --prefix user/
  boltwork scan data --prefix log/ --reverse --limit 10
  boltwork scan data --start a --end n --count
  boltwork scan data --json | jq -r .value`,
		Args:    operands,
		PreRunE: c.parse,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return buffered(cmd.OutOrStdout(), func(out *bufio.Writer) error {
				return viewStore(cmd, args[0], func(s *kv.Snapshot) error { return c.print(out, s) })
			})
		}),
	}
	c.addFlags(cmd)
	addRangeFlags(cmd)
	c.in.addFlag(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&c.buckets, "buckets", false, "list the buckets, at the top or in --bucket, instead of keys")
	flags.BoolVarP(&c.reverse, "reverse", "r", false, "go from the last key to the first")
	flags.Int64VarP(&c.limit, "limit", "n", 0, "stop after this many keys")
	flags.BoolVarP(&c.count, "count", "c", false, "print only the number of keys")
	flags.BoolVarP(&c.keysOnly, "keys-only", "k", false, "leave out the values")
	return cmd
}

func (c *scanCall) parse(cmd *cobra.Command, _ []string) (err error) {
	if c.limit < 0 {
		return errors.New("--limit must not be negative")
	}
	if !cmd.Flags().Changed("limit") {
		c.limit = math.MaxInt64
	}
	c.keysOnly = c.keysOnly || c.buckets
	c.keys, _, err = c.keyRange(cmd)
	return err
}

func (c *scanCall) records(s *kv.Snapshot) (iter.Seq[kv.Record], error) {
	opts := []kv.ScanOption{kv.NoCopy}
	if c.reverse {
		opts = append(opts, kv.Reverse)
	}
	if c.buckets || len(c.in) > 0 {
		at, err := c.in.locate(s)
		return entries(s, at, c.keys, c.buckets, opts...), err
	}
	if c.keysOnly || c.count {
		opts = append(opts, kv.KeysOnly)
	}
	if c.limit < math.MaxInt32 { // so that the scan does not read ahead
		opts = append(opts, kv.Limit(int(c.limit)))
	}
	return s.Records(c.keys, opts...), nil
}

func (c *scanCall) print(out *bufio.Writer, s *kv.Snapshot) error {
	records, err := c.records(s)
	if err != nil {
		return err
	}
	var n int64
	var line []byte
	for r := range records {
		if n == c.limit {
			break
		}
		if n++; !c.count {
			line = c.appendLine(line[:0], r)
			if _, err := out.Write(line); err != nil {
				return err
			}
		}
	}
	switch err = s.Err(); {
	case err == nil && c.count && c.json:
		_, err = fmt.Fprintf(out, `{"count":%d}`+"\n", n)
	case err == nil && c.count:
		_, err = fmt.Fprintln(out, n)
	}
	return err
}
