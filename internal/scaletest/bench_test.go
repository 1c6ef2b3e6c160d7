package scaletest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func (s store) load(n int, key func(int) []byte, value []byte) {
	require.NoError(s.t, s.Load(s.t.Context(), func(yield func(kv.Record, error) bool) {
		for i := range n {
			if !yield(kv.Record{Key: key(i), Value: value}, nil) {
				return
			}
		}
	}))
}

func bySize(b *testing.B, sizes []int, run func(b *testing.B, n int)) {
	for _, n := range sizes {
		b.Run(fmt.Sprintf("keys=%d", n**scale), func(b *testing.B) { run(b, n**scale) })
	}
}

// The deletes stay in the memtable: the budget is large, and the queue is never idle.
func BenchmarkQueueHeadAfterDeletes(b *testing.B) {
	bySize(b, []int{0, 1_000_000}, func(b *testing.B, deleted int) {
		s, job := open(b, b.TempDir(), &kv.Options{MemoryBudget: 2 << 30, NoSync: true}), make([]byte, 100)
		s.load(deleted+1000, ascending, job)
		s.each(deleted, func(tx *kv.Tx, i int) error { return tx.Delete(ascending(i)) })
		for tail := deleted + 1000; b.Loop(); tail++ {
			err := s.Update(b.Context(), func(tx *kv.Tx) error {
				for key := range tx.Scan(kv.All(), kv.Limit(1), kv.ForUpdate) {
					_ = tx.Delete(key)
				}
				return tx.Put(ascending(tail), job)
			})
			if err != nil {
				b.Fatal(err)
			}
		}
		require.Zero(b, s.Stats().Checkpoints)
	})
}

func BenchmarkOneTransaction(b *testing.B) {
	bySize(b, []int{100_000, 1_000_000}, func(b *testing.B, n int) {
		value := make([]byte, 100)
		for b.Loop() {
			b.StopTimer()
			s := open(b, b.TempDir(), nil)
			b.StartTimer()
			require.NoError(b, s.Update(b.Context(), func(tx *kv.Tx) error {
				for i := range n {
					_ = tx.Put(scattered(i), value)
				}
				return nil
			}))
			b.StopTimer()
			require.NoError(b, s.Close())
			b.StartTimer()
		}
	})
}

func BenchmarkDeleteRange(b *testing.B) {
	bySize(b, []int{5_000_000}, func(b *testing.B, n int) {
		for b.Loop() {
			b.StopTimer()
			s := open(b, b.TempDir(), nil)
			s.load(n, scattered, make([]byte, 100))
			b.StartTimer()
			require.NoError(b, s.Update(b.Context(), func(tx *kv.Tx) error { return tx.DeleteRange(kv.All()) }))
		}
	})
}

// With -scale 10 the store is 10 GB.
func BenchmarkOpenAndClose(b *testing.B) {
	bySize(b, []int{1_000_000}, func(b *testing.B, n int) {
		s := open(b, b.TempDir(), nil)
		s.load(n, scattered, make([]byte, 1000))
		shards := len(s.Stats().Shards)
		require.NoError(b, s.Close())
		for b.Loop() {
			db, err := kv.Open(s.dir, nil)
			require.NoError(b, err)
			require.NoError(b, db.Close())
		}
		b.ReportMetric(float64(shards), "shards")
	})
}

func BenchmarkBackupAndRestore(b *testing.B) {
	bySize(b, []int{10_000, 1_000_000}, func(b *testing.B, n int) {
		s := open(b, b.TempDir(), nil)
		s.load(n, scattered, make([]byte, 1024))
		f, err := os.Create(filepath.Join(b.TempDir(), "backup"))
		require.NoError(b, err)
		defer f.Close()
		b.Run("backup", func(b *testing.B) {
			b.SetBytes(int64(n) * 1024)
			for b.Loop() {
				require.NoError(b, s.Backup(b.Context(), io.NewOffsetWriter(f, 0)))
				require.NoError(b, f.Sync())
			}
		})
		b.Run("restore", func(b *testing.B) {
			b.SetBytes(int64(n) * 1024)
			for b.Loop() {
				require.NoError(b, kv.Restore(b.Context(), b.TempDir(), io.NewSectionReader(f, 0, 1<<62)))
			}
		})
	})
}

// BenchmarkShortReads finds one record at a random place in a snapshot, in each way
// that there is.
func BenchmarkShortReads(b *testing.B) {
	const n = 100_000
	s := open(b, b.TempDir(), nil)
	s.load(n, ascending, make([]byte, 100))
	snapshot, err := s.Snapshot()
	require.NoError(b, err)
	defer snapshot.Close()
	cursor := snapshot.Cursor(kv.All())
	run := func(name string, read func(key []byte) []byte) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if read(ascending(i*7919%n)) == nil {
					b.Fatal("no record")
				}
			}
		})
	}
	value := func(_, v []byte) []byte { return v }
	run("Get", func(key []byte) []byte { v, _ := snapshot.Get(key); return v })
	run("Seek", func(key []byte) []byte { return value(cursor.Seek(key)) })
	run("NewCursor", func(key []byte) []byte { return value(snapshot.Cursor(kv.All()).Seek(key)) })
	run("Scan", func(key []byte) []byte {
		for _, v := range snapshot.Scan(kv.Range{Start: key}) {
			return v
		}
		return nil
	})
}
