package boltfile_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
	"github.com/boltwork/boltwork/kv/bucket/boltfile"
	"github.com/boltwork/boltwork/kv/bucket/internal/buckettest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newStore(t testing.TB) *kv.DB {
	return buckettest.Open(t, t.TempDir(), &kv.Options{NoSync: true})
}

// newBolt returns the path of a file with one commit for each function.
func newBolt(t testing.TB, opts bbolt.Options, commits ...func(*bbolt.Tx) error) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "source.db")
	opts.NoSync, opts.NoGrowSync = true, true
	db := must(bbolt.Open(path, 0o600, &opts))
	for _, fn := range commits {
		require.NoError(t, db.Update(fn))
	}
	require.NoError(t, db.Close())
	return path
}

// boltContents dumps a file that bbolt's own checker passes.
func boltContents(t *testing.T, path string) (lines []string) {
	t.Helper()
	db := must(bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true}))
	defer db.Close()
	require.NoError(t, db.View(func(tx *bbolt.Tx) error {
		lines = buckettest.Dump(tx.Cursor().Bucket())
		return <-tx.Check()
	}))
	return lines
}

func oneKey(name, key string, value []byte) func(*bbolt.Tx) error {
	return func(tx *bbolt.Tx) error {
		return must(tx.CreateBucketIfNotExists([]byte(name))).Put([]byte(key), value)
	}
}

// churn fills and empties nested buckets, which gives a file inline buckets,
// branches, overflow pages and free pages.
func churn(random *rand.Rand, writes int) func(*bbolt.Tx) error {
	return func(tx *bbolt.Tx) error {
		for range 6 {
			b := tx.Cursor().Bucket()
			for range 1 + random.IntN(3) {
				b = must(b.CreateBucketIfNotExists(fmt.Append(nil, "5-", random.IntN(3))))
			}
			if err := b.SetSequence(random.Uint64() * random.Uint64N(2)); err != nil {
				return err
			}
			emptying := random.IntN(3) == 0
			for i := range random.IntN(writes) * random.IntN(2) {
				key, size := fmt.Append(nil, i), random.IntN(1<<random.IntN(12))
				err := b.Delete(key)
				if !emptying {
					err = b.Put(key, bytes.Repeat([]byte("\xff\x00bkt\x01")[random.IntN(3):], size))
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func TestRoundTrip(t *testing.T) {
	for seed, opts := range []bbolt.Options{{}, {PageSize: 1024}, {PageSize: 64 << 10}, {NoFreelistSync: true}} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			fill := churn(rand.New(rand.NewPCG(uint64(seed), 0)), 600)
			path := newBolt(t, opts, fill, fill, fill, fill, fill, fill, fill, fill)
			want, before := boltContents(t, path), must(os.ReadFile(path))
			require.NoError(t, os.Chmod(path, 0o400))

			db := buckettest.Open(t, t.TempDir(), &kv.Options{MemoryBudget: 1 << 20, ShardSize: 256 << 10})
			var told []boltfile.Counts
			tell := func(c boltfile.Counts) { told = append(told, c) }
			in := must(boltfile.Import(t.Context(), db, path, &boltfile.ImportOptions{Progress: tell}))
			require.Equal(t, want, buckettest.Contents(t, db))
			require.EqualValues(t, len(want), in.Buckets+in.Keys)
			require.Greater(t, len(told), 1)
			require.Equal(t, in, told[len(told)-1])
			require.True(t, bytes.Equal(before, must(os.ReadFile(path))))

			dir := t.TempDir()
			out := must(boltfile.Export(t.Context(), db, filepath.Join(dir, "out"), &boltfile.ExportOptions{Progress: tell}))
			require.Equal(t, want, boltContents(t, filepath.Join(dir, "out")))
			require.Equal(t, boltfile.Report{Counts: in}, out)
			require.Equal(t, in, told[len(told)-1])
			require.Len(t, must(os.ReadDir(dir)), 1)
		})
	}
}

func TestRoundTripInSeveralTransactions(t *testing.T) {
	path := newBolt(t, bbolt.Options{}, oneKey("a", "big", make([]byte, 9<<20)), oneKey("a", "next", nil), func(tx *bbolt.Tx) error {
		outer := must(tx.CreateBucket([]byte("many")))
		for i := range 4000 {
			b := must(outer.CreateBucket(fmt.Appendf(nil, "%04d", i)))
			require.NoError(t, b.Put(fmt.Append(nil, must(b.NextSequence())), nil))
		}
		return nil
	})
	db, out := newStore(t), filepath.Join(t.TempDir(), "out")
	must(boltfile.Import(t.Context(), db, path, nil))
	must(boltfile.Export(t.Context(), db, out, nil))
	require.Equal(t, boltContents(t, path), boltContents(t, out))
}

func TestRoundTripOfNothing(t *testing.T) {
	db, out := newStore(t), filepath.Join(t.TempDir(), "out")
	require.Zero(t, must(boltfile.Export(t.Context(), db, out, nil)))
	require.Zero(t, must(boltfile.Import(t.Context(), db, out, nil)))
	emptied := newBolt(t, bbolt.Options{}, oneKey("a", "1", nil), oneKey("a", "2", nil), oneKey("a", "3", nil),
		func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte("a")) })
	require.Zero(t, must(boltfile.Import(t.Context(), db, emptied, nil)))
}

func TestImportDoesNotMix(t *testing.T) {
	db, alongside := newStore(t), &boltfile.ImportOptions{Alongside: true}
	require.NoError(t, db.Put(t.Context(), []byte("plain"), nil))
	first, second := newBolt(t, bbolt.Options{}, oneKey("a", "1", nil)), newBolt(t, bbolt.Options{}, oneKey("b", "2", nil))
	must(boltfile.Import(t.Context(), db, first, nil))

	_, err := boltfile.Import(t.Context(), db, second, nil)
	require.ErrorIs(t, err, kv.ErrExists)
	require.ErrorContains(t, err, `bucket "a"`)
	must(boltfile.Import(t.Context(), db, second, alongside))
	_, err = boltfile.Import(t.Context(), db, second, alongside)
	require.ErrorIs(t, err, kv.ErrExists)
	require.Len(t, buckettest.Contents(t, db), 4)
	must(db.Get(t.Context(), []byte("plain")))
}

func TestImportSeesABucketCreatedWhileItReads(t *testing.T) {
	db, path := newStore(t), newBolt(t, bbolt.Options{}, oneKey("a", "1", nil))
	_, err := boltfile.Import(t.Context(), db, path, &boltfile.ImportOptions{Progress: func(boltfile.Counts) {
		require.NoError(t, bucket.Update(t.Context(), db, func(tx *bucket.Tx) error {
			_, err := tx.CreateBucket([]byte("a"))
			return err
		}))
	}})
	require.ErrorIs(t, err, kv.ErrExists)
	require.Equal(t, 1, buckettest.StoredKeys(t, db))
}

func TestImportRefusals(t *testing.T) {
	good := newBolt(t, bbolt.Options{PageSize: 4096}, churn(rand.New(rand.NewPCG(1, 1)), 300))
	data := must(os.ReadFile(good))
	file := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, data, 0o600))
		return path
	}
	flipped := func(at int) string {
		changed := bytes.Clone(data)
		changed[at] ^= 1
		return file(changed)
	}
	writer := must(bbolt.Open(good, 0, nil))
	defer writer.Close()

	db := newStore(t)
	for _, c := range []struct {
		path string
		want error
		says string
	}{
		{good + ".missing", fs.ErrNotExist, "missing"},
		{good, kv.ErrLocked, "open for writing"},
		{t.TempDir(), boltfile.ErrNotBolt, "regular file"},
		{file(nil), boltfile.ErrNotBolt, "too short"},
		{file(bytes.Repeat([]byte("SQLite format 3\x00"), 1000)), boltfile.ErrNotBolt, "not a bbolt file"},
		{file(data[:100]), boltfile.ErrDamaged, "cut short"},
		{file(data[:len(data)/2]), boltfile.ErrDamaged, "cut short"},
		{flipped(16), boltfile.ErrDamaged, "meta page 0"},
		{flipped(4096 + 40), boltfile.ErrDamaged, "meta page 1"},
		{file(append(bytes.Clone(data[:2*4096]), make([]byte, len(data))...)), boltfile.ErrDamaged, "malformed"},
		{newBolt(t, bbolt.Options{}, oneKey("a", string(make([]byte, kv.MaxKeySize)), nil)), kv.ErrTooLarge, `in bucket "a"`},
		{newBolt(t, bbolt.Options{}, oneKey(string(make([]byte, kv.MaxKeySize)), "k", nil)), kv.ErrTooLarge, "no room"},
	} {
		_, err := boltfile.Import(t.Context(), db, c.path, nil)
		require.ErrorIs(t, err, c.want)
		require.ErrorContains(t, err, c.says)
		require.Zero(t, buckettest.StoredKeys(t, db))
	}
	require.NoFileExists(t, good+".missing")
}

func TestCancelLeavesNothing(t *testing.T) {
	big := make([]byte, 1<<20)
	db, path := newStore(t), newBolt(t, bbolt.Options{}, oneKey("a", "1", big), oneKey("a", "2", big))
	ctx, cancel := context.WithCancel(t.Context())
	_, err := boltfile.Import(ctx, db, path, &boltfile.ImportOptions{Progress: func(boltfile.Counts) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)
	require.Zero(t, buckettest.StoredKeys(t, db))

	must(boltfile.Import(t.Context(), db, path, nil))
	dir := t.TempDir()
	ctx, cancel = context.WithCancel(t.Context())
	_, err = boltfile.Export(ctx, db, filepath.Join(dir, "out"), &boltfile.ExportOptions{Progress: func(boltfile.Counts) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, must(os.ReadDir(dir)))
}

func TestExportNeverOverwrites(t *testing.T) {
	db, dir := newStore(t), t.TempDir()
	path := filepath.Join(dir, "out")
	appear := func(boltfile.Counts) { require.NoError(t, os.WriteFile(path, []byte("mine"), 0o600)) }
	for _, opts := range []*boltfile.ExportOptions{{Progress: appear}, nil} {
		_, err := boltfile.Export(t.Context(), db, path, opts)
		require.ErrorIs(t, err, fs.ErrExist)
		require.Equal(t, "mine", string(must(os.ReadFile(path))))
		require.Len(t, must(os.ReadDir(dir)), 1)
	}
}

func TestExportOfPlainKeys(t *testing.T) {
	db, path := newStore(t), filepath.Join(t.TempDir(), "out")
	must(boltfile.Import(t.Context(), db, newBolt(t, bbolt.Options{}, oneKey("kv", "k", nil)), nil))
	require.NoError(t, db.Put(t.Context(), []byte("before"), []byte("1")))
	require.NoError(t, db.Put(t.Context(), []byte("\xff\xff"), []byte("\xff\x00bkt\x01")))

	_, err := boltfile.Export(t.Context(), db, path, nil)
	require.ErrorIs(t, err, bucket.ErrBucketExists)
	report := must(boltfile.Export(t.Context(), db, path, &boltfile.ExportOptions{PlainBucket: "plain"}))
	require.Equal(t, boltfile.Report{Counts: boltfile.Counts{Buckets: 2, Keys: 3, Bytes: 23}, PlainKeys: 2, PlainBucket: "plain"}, report)
	require.Equal(t, []string{
		`/"kv" sequence 0`, `/"kv"/"k" = ""`,
		`/"plain" sequence 0`, `/"plain"/"before" = "1"`, `/"plain"/"\xff\xff" = "\xff\x00bkt\x01"`,
	}, boltContents(t, path))
}

func TestExportNamesWhatBboltCannotHold(t *testing.T) {
	db, dir := newStore(t), t.TempDir()
	for _, key := range []string{"a", "b"} {
		require.NoError(t, db.Put(t.Context(), []byte(key), nil, kv.TTL(time.Hour)))
	}
	require.NoError(t, db.Put(t.Context(), nil, nil))
	must(db.NextID(t.Context(), "ids"))

	path := filepath.Join(dir, "out")
	_, err := boltfile.Export(t.Context(), db, path, nil)
	require.ErrorIs(t, err, boltfile.ErrLossy)
	require.ErrorContains(t, err, "cannot hold expiry times (2), NextID sequences (1), the empty key")
	require.Empty(t, must(os.ReadDir(dir)))

	report := must(boltfile.Export(t.Context(), db, path, &boltfile.ExportOptions{AllowLoss: true}))
	require.Equal(t, boltfile.Loss{Expiries: 2, Sequences: 1, EmptyKey: true}, report.Lost)
	require.Len(t, boltContents(t, path), 3)
}

func TestExportRefusesStrayKeys(t *testing.T) {
	for _, stray := range []string{"", "x", "\x01top", "\x03a\x00", "\x03a\x01", "\x03b\x01orphan", "\x04kv\x01orphan"} {
		db := newStore(t)
		must(boltfile.Import(t.Context(), db, newBolt(t, bbolt.Options{}, oneKey("a", "k", nil)), nil))
		require.NoError(t, db.Put(t.Context(), []byte("plain"), nil))
		require.NoError(t, db.Put(t.Context(), []byte("\xffbkt"+stray), nil))
		_, err := boltfile.Export(t.Context(), db, filepath.Join(t.TempDir(), "out"), nil)
		require.ErrorContains(t, err, "belongs to no bucket", "%q", stray)
	}
}
