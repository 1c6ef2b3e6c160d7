package boltfile_test

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket/boltfile"
	"github.com/boltwork/boltwork/kv/bucket/internal/buckettest"
)

var (
	benchKeys      = flag.Int("keys", 10_000, "keys in the benchmark's file")
	benchValueSize = flag.Int("value", 1024, "bytes in each of its values")
)

// benchFile returns a file with bbolt's default, half-filled pages.
func benchFile(b *testing.B) string {
	const lot = 10_000
	var commits []func(*bbolt.Tx) error
	for from := 0; from < *benchKeys; from += lot {
		commits = append(commits, func(tx *bbolt.Tx) error {
			into := must(tx.CreateBucketIfNotExists([]byte("users")))
			values := make([]byte, lot+*benchValueSize)
			_, _ = rand.NewChaCha8([32]byte{}).Read(values)
			for i := from; i < min(from+lot, *benchKeys); i++ {
				if err := into.Put(binary.BigEndian.AppendUint64(nil, uint64(i)), values[i-from:][:*benchValueSize]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	commits = append(commits, func(tx *bbolt.Tx) error { return tx.DB().Sync() })
	return newBolt(b, bbolt.Options{}, commits...)
}

// Both directions end with their result durable. Their source is in the page cache.
func BenchmarkMove(b *testing.B) {
	path := benchFile(b)
	var db *kv.DB
	load := func(sub *testing.B) int64 {
		sub.StopTimer()
		db = buckettest.Open(b, b.TempDir(), nil)
		sub.StartTimer()
		counts, err := boltfile.Import(sub.Context(), db, path, nil)
		require.NoError(sub, err)
		return counts.Bytes
	}
	b.Run("import", func(b *testing.B) {
		for b.Loop() {
			b.SetBytes(load(b))
		}
	})
	b.Run("export", func(b *testing.B) {
		if db == nil {
			load(b)
		}
		for b.Loop() {
			b.SetBytes(must(boltfile.Export(b.Context(), db, filepath.Join(b.TempDir(), "out"), nil)).Bytes)
		}
	})
}
