package main

import (
	"bufio"
	"errors"
	"fmt"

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

func (f *recordFormat) appendLine(b []byte, r kv.Record) []byte {
	if f.json {
		return dump.Encoder{HexKeys: f.hexKeys, HexValues: f.hexValues, KeysOnly: f.keysOnly}.AppendRecord(b, r)
	}
	if b = appendColumn(b, r.Key, f.hexKeys); !f.keysOnly {
		b = appendColumn(append(b, '\t'), r.Value, f.hexValues)
	}
	return append(b, '\n')
}

type scanCall struct {
	recordFormat
	reverse, count bool
	limit          int
	keys           kv.Range
	opts           []kv.ScanOption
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
	flags := cmd.Flags()
	flags.BoolVarP(&c.reverse, "reverse", "r", false, "go from the last key to the first")
	flags.IntVarP(&c.limit, "limit", "n", 0, "stop after this many keys")
	flags.BoolVarP(&c.count, "count", "c", false, "print only the number of keys")
	flags.BoolVarP(&c.keysOnly, "keys-only", "k", false, "leave out the values")
	return cmd
}

func (c *scanCall) parse(cmd *cobra.Command, _ []string) (err error) {
	if c.limit < 0 {
		return errors.New("--limit must not be negative")
	}
	c.opts = []kv.ScanOption{kv.NoCopy}
	if cmd.Flags().Changed("limit") {
		c.opts = append(c.opts, kv.Limit(c.limit))
	}
	if c.reverse {
		c.opts = append(c.opts, kv.Reverse)
	}
	if c.keysOnly {
		c.opts = append(c.opts, kv.KeysOnly)
	}
	c.keys, _, err = c.keyRange(cmd)
	return err
}

func (c *scanCall) print(out *bufio.Writer, s *kv.Snapshot) error {
	if c.count {
		n, format := countKeys(s, c.keys, c.opts...), "%d\n"
		if err := s.Err(); err != nil {
			return err
		}
		if c.json {
			format = `{"count":%d}` + "\n"
		}
		_, err := fmt.Fprintf(out, format, n)
		return err
	}
	var line []byte
	for r := range s.Records(c.keys, c.opts...) {
		line = c.appendLine(line[:0], r)
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
	return s.Err()
}

// countKeys leaves any error in r.
func countKeys(r kv.Reader, keys kv.Range, opts ...kv.ScanOption) (n int64) {
	for range r.Scan(keys, append([]kv.ScanOption{kv.KeysOnly, kv.NoCopy}, opts...)...) {
		n++
	}
	return n
}
