package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
	"github.com/boltwork/boltwork/kv/bucket/boltfile"
)

func importCommand() *cobra.Command {
	var opts boltfile.ImportOptions
	cmd := &cobra.Command{
		Use:   "import-bolt DIR FILE",
		Short: "Copy the buckets of a bbolt file into the store",
		Long: `Copy every bucket of a bbolt file into the store, with nested buckets and sequences,
all or nothing. FILE is not changed. A store is created if DIR is missing or empty.

Programs reach the buckets through package kv/bucket, and get and scan with --bucket.`,
		Example: `  boltwork import-bolt data app.db
  boltwork scan data --buckets
  boltwork scan data --bucket users`,
		Args: operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			var counts boltfile.Counts
			err := withFile(cmd, args[1], func(path string) error {
				return fillStore(cmd, args[0], func(db *kv.DB) error {
					return withMeter(cmd, "importing", func(m *meter) (err error) {
						opts.Progress = m.showCounts
						counts, err = boltfile.Import(cmd.Context(), db, path, &opts)
						return err
					})
				})
			})
			if errors.Is(err, kv.ErrExists) && !opts.Alongside {
				return fmt.Errorf("%w; --alongside allows that", err)
			} else if err == nil {
				tell(cmd, "imported %s in %s", count(counts.Keys, "key"), count(counts.Buckets, "bucket"))
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&opts.Alongside, "alongside", false, "allow a store that has buckets, if they have other names")
	return cmd
}

func (m *meter) showCounts(c boltfile.Counts) { m.done.Store(c.Bytes) }

func exportCommand() *cobra.Command {
	var opts boltfile.ExportOptions
	out := output{binary: true}
	cmd := &cobra.Command{
		Use:   "export-bolt DIR FILE",
		Short: "Write the store as a bbolt file",
		Long: `Write the store as a bbolt file, with nested buckets and their sequences. Keys that
are in no bucket go into one of their own.

bbolt has no place for expiry times, the sequences of NextID, or the empty key. A
store that has any is refused, unless --allow-loss is given.`,
		Example: "  boltwork export-bolt data app.db",
		Args:    operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if err := out.choose(cmd, args[1], args[0]); err != nil {
				return err
			}
			var report boltfile.Report
			err := withMeter(cmd, "exporting", func(m *meter) error {
				return readStore(args[0], func(db *kv.DB) error {
					opts.Progress = m.showCounts
					return out.create(func(path string) (err error) {
						report, err = boltfile.Export(cmd.Context(), db, path, &opts)
						return err
					})
				})
			})
			return concludeExport(cmd, report, whole(err))
		}),
	}
	out.addFlag(cmd)
	cmd.Flags().StringVar(&opts.PlainBucket, "plain-bucket", "kv", "the `name` of the bucket for keys that are in none")
	cmd.Flags().BoolVar(&opts.AllowLoss, "allow-loss", false, "leave out what bbolt cannot hold")
	return cmd
}

func concludeExport(cmd *cobra.Command, r boltfile.Report, err error) error {
	switch {
	case errors.Is(err, boltfile.ErrLossy):
		return fmt.Errorf("%w; --allow-loss leaves that out", err)
	case errors.Is(err, bucket.ErrBucketExists):
		return fmt.Errorf("%w; --plain-bucket chooses another name", err)
	case err != nil:
		return err
	}
	tell(cmd, "exported %s in %s", count(r.Keys, "key"), count(r.Buckets, "bucket"))
	if r.PlainKeys > 0 {
		tell(cmd, "bucket %q holds the %s that had no bucket", r.PlainBucket, count(r.PlainKeys, "key"))
	}
	if r.Lost != (boltfile.Loss{}) {
		tell(cmd, "left out: %v", r.Lost)
	}
	return nil
}
