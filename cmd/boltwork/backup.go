package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/kv"
)

func backupCommand() *cobra.Command {
	out := output{binary: true}
	cmd := &cobra.Command{
		Use:   "backup DIR FILE",
		Short: "Write a checksummed copy of the store",
		Long: `Write a checksummed copy of the store, with expiry times and sequences.

FILE appears whole and synced, or not at all. A running program backs up its own
store with DB.Backup, which writes the same format.`,
		Example: `  boltwork backup data monday.backup
  boltwork backup data - | gzip > monday.backup.gz`,
		Args: operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if err := out.choose(cmd, args[1], args[0]); err != nil {
				return err
			}
			return whole(withMeter(cmd, "backing up", func(m *meter) error {
				return readStore(args[0], func(db *kv.DB) error {
					m.total.Store(dataBytes(db))
					return out.write(func(w *bufio.Writer) error { return db.Backup(cmd.Context(), io.MultiWriter(w, m)) })
				})
			}))
		}),
	}
	out.addFlag(cmd)
	return cmd
}

// whole makes a closed pipe a failure, for output of which a part is no use.
func whole(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		return errors.New("the pipe was closed before the copy was complete")
	}
	return err
}

func restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore DIR FILE",
		Short: "Make a store from a backup",
		Long: `Make a store from a backup. DIR must be missing or hold no keys.

A backup that is cut short or damaged is refused, and DIR is left as it was.`,
		Example: `  boltwork restore data monday.backup
  gunzip < monday.backup.gz | boltwork restore data -`,
		Args: operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return withInput(cmd, args[1], func(in input) error {
				err := withMeter(cmd, "restoring", func(m *meter) error {
					return makingDir(args[0], func() error { return kv.Restore(cmd.Context(), args[0], in.metered(m)) })
				})
				if damage, ok := errors.AsType[*kv.CorruptError](err); ok && damage.Stream {
					return fmt.Errorf("%s: %w", in.name, err)
				}
				return explainOccupied(err, args[0])
			})
		}),
	}
}
