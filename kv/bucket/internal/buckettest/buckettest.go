// Package buckettest lets tests compare the buckets of a store with bbolt's.
package buckettest

import (
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
)

// A Bucket is what both kinds of bucket offer a reader.
type Bucket[B any] interface {
	ForEach(func(key, value []byte) error) error
	Bucket(name []byte) B
	Sequence() uint64
}

// Dump returns a line for each key and bucket under b.
func Dump[B Bucket[B]](b B) []string { return dump(nil, "", b) }

func dump[B Bucket[B]](lines []string, path string, b B) []string {
	err := b.ForEach(func(key, value []byte) error {
		at := fmt.Sprintf("%s/%q", path, key)
		switch {
		case value == nil:
			nested := b.Bucket(key)
			lines = dump(append(lines, fmt.Sprintf("%s sequence %d", at, nested.Sequence())), at, nested)
		case len(value) > 32:
			lines = append(lines, fmt.Sprintf("%s = %d bytes, CRC %x", at, len(value), crc32.ChecksumIEEE(value)))
		default:
			lines = append(lines, fmt.Sprintf("%s = %q", at, value))
		}
		return nil
	})
	if err != nil {
		lines = append(lines, err.Error())
	}
	return lines
}

// Contents dumps every bucket of a store.
func Contents(t testing.TB, db *kv.DB) (lines []string) {
	t.Helper()
	require.NoError(t, bucket.View(t.Context(), db, func(tx *bucket.Tx) error {
		lines = Dump(tx.At(bucket.Path()))
		return nil
	}))
	return lines
}

// StoredKeys counts a store's keys, whether or not a bucket shows them.
func StoredKeys(t testing.TB, db *kv.DB) (n int) {
	t.Helper()
	require.NoError(t, db.View(t.Context(), func(s *kv.Snapshot) error {
		for range s.Scan(kv.All(), kv.KeysOnly) {
			n++
		}
		return nil
	}))
	return n
}

// Open opens a store that is closed when the test ends.
func Open(t testing.TB, dir string, opts *kv.Options) *kv.DB {
	t.Helper()
	db, err := kv.Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}
