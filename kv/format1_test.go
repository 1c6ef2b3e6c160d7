package kv_test

import (
	"bytes"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/kv"
)

var writeFormat1 = flag.Bool("write-format1", false, "write testdata/format1 anew")

const format1Dir = "../testdata/format1"

var (
	format1Expiry = time.Date(2200, 1, 2, 3, 4, 5, 6, time.UTC)
	format1Past   = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
)

func format1Value(n, size int) []byte { return bytes.Repeat(numbered("v", n), size)[:size] }

// format1Contents is stated apart from the commits that lead to it.
func format1Contents() map[string]kv.Record {
	all := make(map[string]kv.Record)
	put := func(key, value []byte, expires time.Time) {
		all[string(key)] = kv.Record{Key: key, Value: value, Expires: expires}
	}
	for n := range 300 {
		if (n < 20 || n >= 30) && (n < 100 || n >= 180) && n != 5 {
			put(numbered("key", n), format1Value(n, 60), time.Time{})
		}
	}
	put(numbered("key", 150), []byte("put after the range delete"), time.Time{})
	put(numbered("key", 299), []byte("replaced in the log"), time.Time{})
	put([]byte{}, []byte("the empty key"), time.Time{})
	put([]byte{0xff, 0}, []byte{}, time.Time{})
	for _, where := range []string{"shard/", "log/"} {
		put([]byte(where+"large"), format1Value(1, 9000), time.Time{})
		put([]byte(where+"expires"), []byte("later"), format1Expiry)
	}
	return all
}

// makeFormat1 runs on a clock that stands still in the year 2000, so nothing is
// checkpointed unasked and nothing has yet expired.
func makeFormat1(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	db := open(t, dir, &kv.Options{ShardSize: 16 << 10, MemoryBudget: 256 << 10})
	update := func(fn func(tx *kv.Tx)) { // an error sticks
		require.NoError(t, db.Update(ctx, func(tx *kv.Tx) error { fn(tx); return nil }))
	}
	extras := func(where string) {
		require.NoError(t, db.AdvanceID(ctx, where, 1000))
		update(func(tx *kv.Tx) {
			_ = tx.Put([]byte(where+"large"), format1Value(1, 9000))
			_ = tx.Put([]byte(where+"expires"), []byte("later"), kv.ExpiresAt(format1Expiry))
			_ = tx.Put([]byte(where+"expired"), []byte("gone"), kv.ExpiresAt(format1Past))
		})
	}
	extras("shard/")
	update(func(tx *kv.Tx) {
		for n := range 300 {
			_ = tx.Put(numbered("key", n), format1Value(n, 60))
		}
		_ = tx.Put(nil, []byte("the empty key"))
		_ = tx.Put([]byte{0xff, 0}, nil)
	})
	require.NoError(t, db.Compact(ctx))
	update(func(tx *kv.Tx) { _ = tx.DeleteRange(kv.Between(numbered("key", 20), numbered("key", 30))) })
	require.NoError(t, db.Check(ctx)) // which updates a shard in place

	extras("log/")
	update(func(tx *kv.Tx) {
		_ = tx.DeleteRange(kv.Between(numbered("key", 100), numbered("key", 180)))
		_ = tx.Put(numbered("key", 150), []byte("put after the range delete"))
	})
	require.NoError(t, db.Delete(ctx, numbered("key", 5)))
	require.NoError(t, db.Put(ctx, numbered("key", 299), []byte("replaced in the log")))

	var backup bytes.Buffer
	require.NoError(t, db.Backup(ctx, &backup))
	require.NoError(t, os.RemoveAll(format1Dir))
	require.NoError(t, os.CopyFS(filepath.Join(format1Dir, "store"), os.DirFS(dir)))
	require.NoError(t, os.WriteFile(filepath.Join(format1Dir, "backup"), backup.Bytes(), 0o644))
}

func requireFormat1(t *testing.T, dir string, opts *kv.Options) {
	db, got := open(t, dir, opts), make(map[string]kv.Record)
	require.NoError(t, db.View(t.Context(), func(s *kv.Snapshot) error {
		for r := range s.Records(kv.All()) {
			r.Expires = r.Expires.UTC()
			got[string(r.Key)] = r
		}
		return nil
	}))
	require.Equal(t, format1Contents(), got)
	require.True(t, maps.Equal(map[string]uint64{"shard/": 1000, "log/": 1000}, db.Sequences()))
	require.NoError(t, db.Check(t.Context()))
	require.NoError(t, db.Close())
}

func TestFormat1(t *testing.T) {
	if *writeFormat1 {
		synctest.Test(t, makeFormat1)
	}
	t.Run("backup", func(t *testing.T) {
		backup, err := os.Open(filepath.Join(format1Dir, "backup"))
		require.NoError(t, err)
		defer backup.Close()
		dir := t.TempDir()
		require.NoError(t, kv.Restore(t.Context(), dir, backup))
		requireFormat1(t, dir, nil)
	})
	t.Run("store", func(t *testing.T) {
		if cpu.IsBigEndian {
			t.Skip("its shards are little-endian")
		}
		dir, salvaged := t.TempDir(), t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(format1Dir, "store"))))
		commits := 0
		for _, err := range kv.ReadLog(dir) {
			require.NoError(t, err)
			commits++
		}
		require.Equal(t, 5, commits)
		report, err := kv.Salvage(t.Context(), dir, salvaged)
		require.NoError(t, err)
		require.True(t, report.Complete())

		requireFormat1(t, salvaged, nil)
		requireFormat1(t, dir, &kv.Options{ReadOnly: true})
		requireFormat1(t, dir, nil) // which moves the log into the shards
		requireFormat1(t, dir, nil)
	})
}
