package main

import (
	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/kv"
)

func compactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compact DIR",
		Short: "Give back the space of deleted and expired keys",
		Long: `Give back the space of deleted, replaced and expired keys, by rewriting each shard
that has room to spare. It is safe to interrupt.`,
		Example: "  boltwork compact data",
		Args:    operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			before, _ := directorySize(args[0]) // opening it gives the better error
			err := withMeter(cmd, "compacting", func(*meter) error {
				return changeStore(args[0], func(db *kv.DB) error { return db.Compact(cmd.Context()) })
			})
			if err != nil {
				return err
			}
			after, err := directorySize(args[0])
			if err == nil {
				tell(cmd, "compacted from %s to %s", size(before), size(after))
			}
			return err
		}),
	}
}
