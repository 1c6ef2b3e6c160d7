package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/kv"
)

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
