package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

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
