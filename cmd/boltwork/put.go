package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
)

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
