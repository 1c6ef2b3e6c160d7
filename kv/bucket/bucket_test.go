package bucket_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
	"github.com/boltwork/boltwork/kv/bucket/internal/buckettest"
)

var a, b, k, v = []byte("a"), []byte("b"), []byte("k"), []byte("v")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// update commits fn, whose checks stop the test if they fail.
func update(t testing.TB, db *kv.DB, fn func(*bucket.Tx), opts ...kv.TxOption) {
	t.Helper()
	require.NoError(t, bucket.Update(t.Context(), db, func(tx *bucket.Tx) error {
		fn(tx)
		return nil
	}, opts...))
}

// nested returns a store with the buckets a and a/b.
func nested(t testing.TB) *kv.DB {
	db := buckettest.Open(t, t.TempDir(), &kv.Options{NoSync: true})
	update(t, db, func(tx *bucket.Tx) { must(must(tx.CreateBucket(a)).CreateBucket(b)) })
	return db
}

func TestWritersInOneBucketDoNotWait(t *testing.T) {
	// One goroutine does everything, so any wait ends in the timeout.
	db := buckettest.Open(t, t.TempDir(), &kv.Options{NoSync: true, LockTimeout: time.Millisecond})
	// Reading a header and then writing it must not teach its lock to be Exclusive.
	for range 10 {
		update(t, db, func(tx *bucket.Tx) { _ = tx.DeleteBucket(a) })
		update(t, db, func(tx *bucket.Tx) { must(must(tx.CreateBucketIfNotExists(a)).CreateBucketIfNotExists(b)) })
	}
	var open []*bucket.Tx
	for i := range 4 {
		tx := must(bucket.Begin(t.Context(), db))
		outer := must(tx.CreateBucketIfNotExists(a))
		require.NoError(t, outer.Put(fmt.Append(nil, "put", i), v))
		require.NoError(t, outer.Delete(fmt.Append(nil, "delete", i)))
		require.NoError(t, outer.Bucket(b).Put(fmt.Append(nil, "put", i), v))
		must(outer.CreateBucket(fmt.Append(nil, "nested", i)))
		must(tx.CreateBucket(fmt.Append(nil, "top", i)))
		open = append(open, tx)
	}
	err := bucket.Update(t.Context(), db, func(tx *bucket.Tx) error { return tx.DeleteBucket(a) }, kv.NoWait)
	require.ErrorIs(t, err, kv.ErrWouldBlock)
	for _, tx := range open {
		require.NoError(t, tx.Commit())
	}
	require.Len(t, buckettest.Contents(t, db), 2+4*4)
}

func TestAWriterByLocationHoldsOffTheDeletionOfAnAncestor(t *testing.T) {
	db := nested(t)
	tx := must(bucket.Begin(t.Context(), db))
	defer func() { _ = tx.Rollback() }()
	require.NoError(t, tx.At(bucket.Path("a", "b")).Put(k, v))
	err := bucket.Update(t.Context(), db, func(tx *bucket.Tx) error { return tx.DeleteBucket(a) }, kv.NoWait)
	require.ErrorIs(t, err, kv.ErrWouldBlock)
}

func TestSequenceHasNoGapsUnderContention(t *testing.T) {
	db := nested(t)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i := range 40 {
				err := bucket.Update(t.Context(), db, func(tx *bucket.Tx) error {
					log, err := tx.Bucket(a).Bucket(b).CreateBucketIfNotExists(k)
					if err != nil {
						return err
					}
					id, _ := log.NextSequence() // errors stick
					_ = log.Put(binary.BigEndian.AppendUint64(nil, id), v)
					if i%4 == 3 {
						return errRollback
					}
					return nil
				})
				if i%4 != 3 {
					assert.NoError(t, err)
				}
			}
		})
	}
	wg.Wait()
	update(t, db, func(tx *bucket.Tx) {
		var n uint64
		for key := range tx.At(bucket.Path("a", "b", "k")).Scan(kv.All()) {
			n++
			require.Equal(t, n, binary.BigEndian.Uint64(key))
		}
		require.EqualValues(t, 8*30, n)
	})
}

func TestDeletingABucketLogsLittle(t *testing.T) {
	db := nested(t)
	update(t, db, func(tx *bucket.Tx) {
		inner := tx.Bucket(a).Bucket(b)
		for i := range 5000 {
			require.NoError(t, inner.Put(fmt.Append(nil, i), v))
		}
	})
	watcher := must(db.Watch(t.Context(), kv.All()))
	defer watcher.Close()
	update(t, db, func(tx *bucket.Tx) { require.NoError(t, tx.DeleteBucket(a)) })
	require.Len(t, must(watcher.Next()).Changes, 2)
	require.Zero(t, buckettest.StoredKeys(t, db))
}

func TestMissingBucketsAreEmptyAndRefuseWrites(t *testing.T) {
	db := nested(t)
	update(t, db, func(tx *bucket.Tx) {
		deleted := tx.Bucket(a).Bucket(b)
		require.NoError(t, deleted.Put(k, v))
		require.NoError(t, tx.DeleteBucket(a))
		tooLong := bucket.Path(string(make([]byte, 2*kv.MaxKeySize)))
		for _, missing := range []*bucket.Bucket{deleted, nil, tx.At(bucket.Path("x", "y")), tx.At(bucket.Path("")), tx.At(tooLong)} {
			require.Nil(t, missing.Get(k))
			require.Nil(t, missing.Bucket(k))
			require.Zero(t, missing.Sequence())
			require.Empty(t, buckettest.Dump(missing))
			require.NoError(t, missing.ForEachBucket(nil))
			key, _ := missing.Cursor().Seek(nil)
			require.Nil(t, key)
			_, created := missing.CreateBucket(k)
			_, counted := missing.NextSequence()
			for _, err := range []error{created, counted, missing.Put(k, v), missing.Delete(k), missing.SetSequence(1),
				missing.DeleteBucket(k), missing.MoveBucket(k, nil), missing.Cursor().Delete()} {
				require.Equal(t, bucket.ErrBucketNotFound, err)
			}
		}
	})
	require.Zero(t, buckettest.StoredKeys(t, db))
}

func TestAnOlderHandleSeesANewNestedBucket(t *testing.T) {
	update(t, nested(t), func(tx *bucket.Tx) {
		older := tx.Bucket(a).Bucket(b)
		must(tx.Bucket(a).Bucket(b).CreateBucket(k))
		require.Equal(t, bucket.ErrIncompatibleValue, older.Put(k, v))
	})
}

func TestLimitsDoNotSpoil(t *testing.T) {
	update(t, nested(t), func(tx *bucket.Tx) {
		outer := tx.Bucket(a)
		longest := bytes.Repeat(k, kv.MaxKeySize-len(bucket.Path("a").Key(nil)))
		require.NoError(t, outer.Put(longest, v))
		for _, extra := range []int{1, 1000} {
			key := append(bytes.Clone(longest), make([]byte, extra)...)
			require.Equal(t, bucket.ErrKeyTooLarge, outer.Put(key, v))
			require.NoError(t, outer.Delete(key))
			require.Nil(t, outer.Get(key))
			found, _ := outer.Cursor().Seek(key)
			require.Nil(t, found)
			_, err := outer.CreateBucket(key)
			require.Equal(t, bucket.ErrKeyTooLarge, err)
		}
		require.Equal(t, bucket.ErrValueTooLarge, outer.Put(k, make([]byte, kv.MaxValueSize+1)))
		require.Equal(t, bucket.ErrIncompatibleValue, tx.At(bucket.Path()).Put(k, v))
		require.Equal(t, v, outer.Get(longest))
	})
}

func TestWritingUnderACursorSkipsNothing(t *testing.T) {
	update(t, nested(t), func(tx *bucket.Tx) {
		inner := tx.Bucket(a).Bucket(b)
		for i := range 1000 {
			require.NoError(t, inner.Put(fmt.Append(nil, i), nil))
		}
		seen, c := 0, inner.Cursor()
		for key, value := c.First(); key != nil; key, value = c.Next() {
			require.NotNil(t, value)
			clear(key) // it is the caller's
			require.NoError(t, c.Delete())
			seen++
		}
		require.Equal(t, 1000, seen)
		require.Empty(t, buckettest.Dump(inner))
	})
}

func TestMoveKeepsExpiryAndRefusesALoop(t *testing.T) {
	db, expires := nested(t), time.Now().Add(time.Hour)
	update(t, db, func(tx *bucket.Tx) {
		outer := tx.Bucket(a)
		require.NoError(t, outer.Bucket(b).Put(k, v, kv.ExpiresAt(expires)))
		require.Equal(t, bucket.ErrSameBuckets, tx.MoveBucket(a, nil, outer.Bucket(b)))
		require.NoError(t, tx.MoveBucket(b, outer, nil))
		require.WithinDuration(t, expires, must(tx.KV().Record(bucket.Path("b").Key(k))).Expires, 0)
	})
	require.Equal(t, []string{`/"a" sequence 0`, `/"b" sequence 0`, `/"b"/"k" = "v"`}, buckettest.Contents(t, db))
}

// bbolt programs decode what Get returns without a look at it.
func TestADeadlockIsRetriedThoughTheNilCausesAPanic(t *testing.T) {
	db := nested(t)
	update(t, db, func(tx *bucket.Tx) {
		require.NoError(t, tx.Bucket(a).Bucket(b).Put(a, v))
		require.NoError(t, tx.Bucket(a).Bucket(b).Put(b, v))
	})
	var (
		locked, done  sync.WaitGroup
		runs, commits atomic.Int32
	)
	locked.Add(2)
	for _, order := range [][2][]byte{{a, b}, {b, a}} {
		meet := sync.OnceFunc(func() { locked.Done(); locked.Wait() })
		done.Go(func() {
			assert.NoError(t, bucket.Update(t.Context(), db, func(tx *bucket.Tx) error {
				runs.Add(1)
				tx.OnCommit(func() { commits.Add(1) })
				inner := tx.Bucket(a).Bucket(b)
				first := inner.GetForUpdate(order[0])[0]
				meet()
				return inner.Put(order[0], []byte{first, inner.GetForUpdate(order[1])[0]})
			}))
		})
	}
	done.Wait()
	require.Greater(t, runs.Load(), int32(2))
	require.EqualValues(t, 2, commits.Load())
	require.PanicsWithValue(t, "its own", func() { update(t, db, func(*bucket.Tx) { panic("its own") }) })
}

func TestAFailedReadIsNotTakenForAbsence(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, bucket.View(ctx, nested(t), func(tx *bucket.Tx) error {
		cancel()
		require.Nil(t, tx.Bucket(a))
		return nil
	}), context.Canceled)
}

func TestAMangledSequenceSpoils(t *testing.T) {
	db := nested(t)
	require.NoError(t, db.Put(t.Context(), []byte("\xffbkt\x03a\x00"), v))
	write := func(tx *bucket.Tx) error { return tx.Bucket(a).SetSequence(tx.Bucket(a).Sequence() + 1) }
	require.ErrorIs(t, bucket.Update(t.Context(), db, write), kv.ErrCorrupt)
	tx := must(bucket.Begin(t.Context(), db))
	require.NoError(t, write(tx))
	require.ErrorIs(t, tx.Commit(), kv.ErrCorrupt)
}

func TestDeclare(t *testing.T) {
	db := nested(t)
	work := func(tx *bucket.Tx) {
		inner := tx.Bucket(a).Bucket(b)
		must(inner.NextSequence())
		require.NoError(t, must(inner.CreateBucket(k)).Put(k, v))
		require.NoError(t, inner.DeleteBucket(k))
	}
	inner := bucket.Declare(kv.Exclusive, bucket.Path("a", "b"))
	update(t, db, work, inner...)
	update(t, db, work, bucket.Declare(kv.Exclusive, bucket.Path())...)
	err := bucket.Update(t.Context(), db, func(tx *bucket.Tx) error { return tx.Bucket(a).Put(k, v) }, inner...)
	require.ErrorIs(t, err, kv.ErrUndeclared)
}

func TestEndedAndReadOnlyTransactions(t *testing.T) {
	db := nested(t)
	reader := bucket.Read(must(db.Snapshot()))
	require.False(t, reader.Bucket(a).Writable())
	require.Equal(t, bucket.ErrTxNotWritable, reader.Bucket(a).Put(k, v))
	require.Equal(t, bucket.ErrTxNotWritable, reader.Commit())
	for _, tx := range []*bucket.Tx{reader, must(bucket.Begin(t.Context(), db))} {
		outer := tx.Bucket(a)
		tx.OnCommit(t.Fail)
		require.NoError(t, tx.Rollback())
		require.Equal(t, bucket.ErrTxClosed, tx.Rollback())
		require.Equal(t, bucket.ErrTxClosed, tx.Commit())
		require.Equal(t, bucket.ErrTxClosed, outer.Put(k, v))
		require.ErrorIs(t, outer.ForEach(nil), bucket.ErrTxClosed)
	}
	require.ErrorIs(t, bucket.Update(t.Context(), db, (*bucket.Tx).Commit), kv.ErrInvalid)
	require.ErrorIs(t, bucket.Update(t.Context(), db, nil), kv.ErrInvalid)
}
