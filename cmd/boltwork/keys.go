package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
)

func getCommand() *cobra.Command {
	var format recordFormat
	var in bucketPath
	var key []byte
	cmd := &cobra.Command{
		Use:   "get DIR KEY",
		Short: "Print a key's value",
		Long: `Print a key's value, or exit with 1 if it has none.

A file or a pipe gets exactly the value's bytes. A terminal gets control bytes
escaped, and a newline at the end.`,
		Example: `  boltwork get data greeting
  boltwork get data photos/1 > 1.jpg
  boltwork get data --hex 00ff --json`,
		Args: operands,
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			key, err = format.key("KEY", args[1])
			return err
		},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			var record kv.Record
			err := viewStore(cmd, args[0], func(s *kv.Snapshot) (err error) {
				record, err = in.record(s, key)
				return err
			})
			if errors.Is(err, kv.ErrNotFound) {
				return fmt.Errorf("%w: %s", err, keys.Quote(key))
			} else if err != nil {
				return err
			}
			return printValue(cmd.OutOrStdout(), record, format)
		}),
	}
	format.addFlags(cmd)
	in.addFlag(cmd)
	return cmd
}

func printValue(w io.Writer, record kv.Record, format recordFormat) error {
	data := record.Value
	switch {
	case format.json:
		data = format.appendLine(nil, record)
	case format.hexValues:
		data = fmt.Appendf(nil, "%x\n", data)
	case isTerminal(w):
		data = []byte(strings.TrimSuffix(printable(string(data)), "\n") + "\n")
	}
	_, err := w.Write(data)
	return err
}

type putCall struct {
	spelling
	ttl        time.Duration
	insert     bool
	key, value []byte
}

func putCommand() *cobra.Command {
	var c putCall
	cmd := &cobra.Command{
		Use:   "put DIR KEY VALUE",
		Short: "Set a key's value",
		Long: `Set a key's value, durably. A store is created if DIR is missing or empty.

A VALUE of "-" is all of standard input, byte for byte.`,
		Example: `  boltwork put data greeting hello
  boltwork put data session/7 alice --ttl 30m
  boltwork put data photos/1 - < 1.jpg
  boltwork put data -- balance -5`,
		Args:    operands,
		PreRunE: c.parse,
		RunE:    action(c.run),
	}
	c.addFlags(cmd)
	cmd.Flags().DurationVar(&c.ttl, "ttl", 0, "the value expires after this long, such as 90s or 24h")
	cmd.Flags().BoolVar(&c.insert, "insert", false, "fail if the key has a value")
	return cmd
}

func (c *putCall) parse(cmd *cobra.Command, args []string) (err error) {
	if cmd.Flags().Changed("ttl") && c.ttl <= 0 {
		return errors.New("--ttl must be positive")
	}
	if c.key, err = c.spelling.key("KEY", args[1]); err == nil && args[2] != "-" {
		c.value, err = decodeArgument("VALUE", []byte(args[2]), c.hexValues)
	}
	return err
}

func (c *putCall) run(cmd *cobra.Command, args []string) error {
	if args[2] == "-" {
		if err := withInput(cmd, "-", c.readValue); err != nil {
			return err
		}
	}
	var opts []kv.PutOption
	if c.ttl > 0 {
		opts = append(opts, kv.TTL(c.ttl))
	}
	put := (*kv.Tx).Put
	if c.insert {
		put = (*kv.Tx).Insert
	}
	err := fillStore(cmd, args[0], func(db *kv.DB) error {
		return db.Update(cmd.Context(), func(tx *kv.Tx) error { return put(tx, c.key, c.value, opts...) })
	})
	if errors.Is(err, kv.ErrExists) {
		return fmt.Errorf("%w: %s", kv.ErrExists, keys.Quote(c.key))
	}
	return err
}

func (c *putCall) readValue(in input) (err error) {
	limit := kv.MaxValueSize
	if c.hexValues {
		limit = 3 * kv.MaxValueSize // two digits and a space
	}
	if c.value, err = io.ReadAll(io.LimitReader(in, int64(limit)+1)); err != nil {
		return err
	}
	if len(c.value) > limit {
		return fmt.Errorf("%s is %w: the limit for a value is %s", in.name, kv.ErrTooLarge, size(kv.MaxValueSize))
	}
	if c.hexValues {
		digits := c.value[:0]
		for field := range bytes.FieldsSeq(c.value) {
			digits = append(digits, field...)
		}
		c.value, err = decodeArgument(in.name, digits, true)
	}
	return err
}

type deleteCall struct {
	spelling
	all    bool
	ranges []kv.Range
}

func deleteCommand() *cobra.Command {
	var c deleteCall
	cmd := &cobra.Command{
		Use:   "delete DIR [KEY...]",
		Short: "Remove keys, or a range of them",
		Long: `Remove the keys that are named, or a range of keys, in one transaction.

A key that is not there is no error. Removing every key needs --all, so that an
empty shell variable cannot do it.`,
		Example: `  boltwork delete data greeting
  boltwork delete data --prefix session/
  boltwork delete data --start log/2024 --end log/2025`,
		Args:    operands,
		PreRunE: c.parse,
		RunE:    action(c.run),
	}
	c.addKeyFlag(cmd)
	addRangeFlags(cmd)
	cmd.Flags().BoolVar(&c.all, "all", false, "every key")
	return cmd
}

func (c *deleteCall) parse(cmd *cobra.Command, args []string) error {
	r, bounded, err := c.keyRange(cmd)
	if err != nil {
		return err
	}
	for _, f := range boundFlags {
		if flag := cmd.Flag(f.name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty; leave it out, or use --all to delete every key", f.name)
		}
	}
	if named := len(args) > 1; named == (bounded || c.all) || bounded && c.all {
		return errors.New("give one of: keys; a range, with --prefix, --start or --end; or --all")
	} else if !named {
		c.ranges = []kv.Range{r}
	}
	for _, arg := range args[1:] {
		key, err := c.key("KEY", arg)
		if err != nil {
			return err
		}
		c.ranges = append(c.ranges, kv.Key(key))
	}
	return nil
}

func (c *deleteCall) run(cmd *cobra.Command, args []string) error {
	var deleted int64
	err := withMeter(cmd, "deleting", func(*meter) error {
		return changeStore(args[0], func(db *kv.DB) error {
			return db.Update(cmd.Context(), func(tx *kv.Tx) (err error) {
				deleted, err = c.remove(tx)
				return err
			})
		})
	})
	if err == nil {
		tell(cmd, "deleted %s", count(deleted, "key"))
	}
	return err
}

func (c *deleteCall) remove(tx *kv.Tx) (deleted int64, err error) {
	for _, r := range c.ranges {
		if err := tx.Lock(r, kv.Exclusive); err != nil {
			return 0, err
		}
		for range tx.Scan(r, kv.KeysOnly, kv.NoCopy) {
			deleted++
		}
		if r.IsSingle() {
			err = tx.Delete(r.Start)
		} else {
			err = tx.DeleteRange(r)
		}
		if err != nil {
			return 0, err
		}
	}
	return deleted, nil
}
