package main

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/internal/status"
	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
)

type storeInfo struct {
	LastCommit uint64 `json:"last_commit"`
	status.Sizes
	DiskBytes  int64          `json:"disk_bytes"`
	Unreplayed bool           `json:"unreplayed_log"`
	Sequences  []sequenceInfo `json:"sequences"`
	Shards     []status.Shard `json:"shards"`
}

type sequenceInfo struct {
	Name string `json:"name"`
	Last uint64 `json:"last"`
}

func infoCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "info DIR",
		Short: "Show the store's size, sequences and shards",
		Long: `Show the store's size, sequences and shards, without reading its records.

The counts include expired keys whose space has not yet come back, and lack commits
that are only in the log. scan --count is exact.`,
		Example: `  boltwork info data
  boltwork info data --json | jq .live_bytes`,
		Args: operands,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			var info storeInfo
			if err := readStore(args[0], func(db *kv.DB) error { return info.gather(db, args[0]) }); err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), info)
			}
			return buffered(cmd.OutOrStdout(), info.print)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (i *storeInfo) gather(db *kv.DB, dir string) (err error) {
	stats, sequences := db.Stats(), db.Sequences()
	i.LastCommit, i.Unreplayed, i.Sequences = stats.Seq, stats.MemtableBytes > 0, []sequenceInfo{}
	i.Shards, i.Sizes = status.Shards(stats.Shards)
	for _, name := range slices.Sorted(maps.Keys(sequences)) {
		i.Sequences = append(i.Sequences, sequenceInfo{name, sequences[name]})
	}
	i.DiskBytes, err = directorySize(dir)
	return err
}

func (i *storeInfo) print(out *bufio.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Records\t%s\nLive data\t%s\nOn disk\t%s\nLast commit\t%d\n",
		humanize.Comma(i.Records), size(i.LiveBytes), size(i.DiskBytes), i.LastCommit)
	if i.Unreplayed {
		fmt.Fprint(w, "Log\tholds commits that these counts lack: the store was not closed\n")
	}
	if len(i.Sequences) > 0 {
		fmt.Fprint(w, "\nSEQUENCE\tIDS UP TO\n")
	}
	for _, s := range i.Sequences {
		fmt.Fprintf(w, "%s\t%d\n", keys.Quote([]byte(s.Name)), s.Last)
	}
	fmt.Fprint(w, "\nSHARD\tRECORDS\tLIVE\tFILE\tKEYS\n")
	for _, s := range i.Shards {
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\n", s.ID, humanize.Comma(s.Records), size(s.LiveBytes), size(s.FileBytes), s.Range.Text)
	}
	return w.Flush()
}

// directorySize adds up the lengths of the files in dir.
func directorySize(dir string) (total int64, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
	}
	return total, err
}
