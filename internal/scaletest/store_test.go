package scaletest

import (
	"encoding/binary"
	"flag"
	"math/bits"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

var scale = flag.Int("scale", 1, "multiply the amount of data by this")

const mib = 1 << 20

type store struct {
	*kv.DB
	t   testing.TB
	dir string
}

func open(t testing.TB, dir string, opts *kv.Options) store {
	db, err := kv.Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return store{db, t, dir}
}

// small is the least that the options are documented to work with.
func small() *kv.Options { return &kv.Options{MemoryBudget: 16 * mib, ShardSize: mib} }

func ascending(n int) []byte  { return binary.BigEndian.AppendUint64(nil, uint64(n)) }
func descending(n int) []byte { return binary.BigEndian.AppendUint64(nil, ^uint64(n)) }
func scattered(n int) []byte {
	return binary.BigEndian.AppendUint64(nil, bits.Reverse64(uint64(n)*0x9e3779b97f4a7c15))
}
func prefixed(n int) []byte { return append(make([]byte, 492, 500), scattered(n)...) }

// each calls write for 0 to n-1, some hundreds to a transaction.
func (s store) each(n int, write func(tx *kv.Tx, i int) error) {
	const lot = 250
	for from := 0; from < n; from += lot {
		require.NoError(s.t, s.Update(s.t.Context(), func(tx *kv.Tx) error {
			for i := from; i < min(from+lot, n); i++ {
				if err := write(tx, i); err != nil {
					return err
				}
			}
			return nil
		}))
	}
}

func (s store) fill(n int, key func(int) []byte, value []byte, opts ...kv.PutOption) {
	s.each(n, func(tx *kv.Tx, i int) error { return tx.Put(key(i), value, opts...) })
}

// disk adds up the files that match pattern.
func (s store) disk(pattern string) (total int64) {
	names, _ := filepath.Glob(filepath.Join(s.dir, pattern))
	for _, name := range names {
		if info, err := os.Stat(name); err == nil { // else it has just gone
			total += info.Size()
		}
	}
	return total
}

// count returns the records that r sees, and their live bytes.
func count(t testing.TB, r kv.Reader) (records int, live int64) {
	for k, v := range r.Scan(kv.All(), kv.NoCopy) {
		records++
		live += int64(len(k) + len(v) + 32)
	}
	require.NoError(t, r.Err())
	return records, live
}

func (s store) count() (records int, live int64) {
	snap, err := s.Snapshot()
	require.NoError(s.t, err)
	defer snap.Close()
	return count(s.t, snap)
}

// liveHeap leaves out what is allocated while it looks, which a collection counts
// as live whether it is or not.
func liveHeap() int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	runtime.GC()
	runtime.ReadMemStats(&after)
	return int64(after.HeapAlloc) - int64(after.TotalAlloc-before.TotalAlloc)
}
