package kvraft

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"text/tabwriter"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	raftbench "github.com/hashicorp/raft/bench"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
)

var rounds = flag.Int("rounds", 5, "how often BenchmarkStores runs each store")

type store interface {
	raft.LogStore
	raft.StableStore
	io.Closer
}

// Both sync every write. raft-boltdb is also spared writing its freelist, as
// those who tune it have it.
var stores = [2]struct {
	name string
	open func(dir string) (store, error)
}{
	{"boltwork", func(dir string) (store, error) { return OpenLogStore(dir, nil) }},
	{"raft-boltdb", func(dir string) (store, error) {
		return raftboltdb.New(raftboltdb.Options{
			Path:        filepath.Join(dir, "raft.db"),
			BoltOptions: &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
		})
	}},
}

var benchmarks = []struct {
	name string
	run  func(*testing.B, store)
}{
	{"StoreLog", func(b *testing.B, s store) { raftbench.StoreLog(b, s) }},
	{"StoreLogs", func(b *testing.B, s store) { raftbench.StoreLogs(b, s) }},
	{"DeleteRange", func(b *testing.B, s store) { raftbench.DeleteRange(b, s) }},
	{"GetLog", func(b *testing.B, s store) { raftbench.GetLog(b, s) }},
	{"FirstIndex", func(b *testing.B, s store) { raftbench.FirstIndex(b, s) }},
	{"LastIndex", func(b *testing.B, s store) { raftbench.LastIndex(b, s) }},
	{"Set", func(b *testing.B, s store) { raftbench.Set(b, s) }},
	{"Get", func(b *testing.B, s store) { raftbench.Get(b, s) }},
	{"SetUint64", func(b *testing.B, s store) { raftbench.SetUint64(b, s) }},
	{"GetUint64", func(b *testing.B, s store) { raftbench.GetUint64(b, s) }},
}

// BenchmarkStores runs Raft's own benchmarks. The stores take turns, so that a
// drift in the disk's speed falls on both; a table of medians comes last.
func BenchmarkStores(b *testing.B) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "median µs\t%s\t%s\tratio of rates\n", stores[0].name, stores[1].name)
	for _, benchmark := range benchmarks {
		var micros [2][]float64
		for round := range *rounds {
			for turn := range stores {
				i, last := (round+turn)%len(stores), 0.0
				b.Run(fmt.Sprintf("%s/%s/%d", benchmark.name, stores[i].name, round), func(b *testing.B) {
					s, err := stores[i].open(b.TempDir())
					require.NoError(b, err)
					b.ResetTimer()
					benchmark.run(b, s)
					b.StopTimer()
					last = b.Elapsed().Seconds() * 1e6 / float64(b.N)
					require.NoError(b, s.Close())
				})
				micros[i] = append(micros[i], last)
			}
		}
		if ours, theirs := median(micros[0]), median(micros[1]); ours > 0 && theirs > 0 { // else -bench left it out
			fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%.2f\n", benchmark.name, ours, theirs, theirs/ours)
		}
	}
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2
}
