package isolationtest

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func TestIDsRiseAndNeverRepeat(t *testing.T) {
	s := open(t, tiny())
	var seen sync.Map
	var last [8]uint64
	for range 3 {
		together(t, len(last), func(ctx context.Context, i int) error {
			return repeat(500, func(int) error {
				id, err := s.NextID(ctx, "orders")
				if _, again := seen.LoadOrStore(id, true); err != nil || again || id <= last[i] {
					return fmt.Errorf("id %d after %d: %w", id, last[i], err)
				}
				last[i] = id
				return nil
			})
		})
		s.reopen(t)
	}
	require.Empty(t, s.contents(t), "a sequence is not a key")
}

func TestExhaustedSequenceCanBeRestored(t *testing.T) {
	s, ctx := open(t, tiny()), t.Context()
	require.NoError(t, s.AdvanceID(ctx, "n", math.MaxInt64-1))
	id, err := s.NextID(ctx, "n")
	require.NoError(t, err)
	require.EqualValues(t, uint64(math.MaxInt64), id)
	_, err = s.NextID(ctx, "n")
	require.ErrorIs(t, err, kv.ErrTooLarge)
	var backup bytes.Buffer
	require.NoError(t, s.Backup(ctx, &backup))
	require.NoError(t, kv.Restore(ctx, t.TempDir(), &backup))
}

func TestNoSyncCommitsDoNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := open(t, kv.Options{NoSync: true}), t.Context()
		s.disk.hold()
		require.NoError(t, s.Put(ctx, []byte("k"), []byte("v")))
		require.Equal(t, map[string]string{"k": "v"}, s.contents(t))
		done := make(chan error, 3)
		go func() { done <- second(s.NextID(ctx, "n")) }()
		synctest.Wait()
		go func() { done <- s.Sync() }()
		go func() { done <- s.Compact(ctx) }()
		synctest.Wait()
		require.Empty(t, done)
		require.Zero(t, s.Stats().Shards[0].Records, "nothing reaches a shard before a sync")
		s.disk.release(nil)
		requireAll(t, nil, <-done, <-done, <-done)

		require.NoError(t, s.Put(ctx, []byte("k"), []byte("w")))
		s.disk.release(errDisk)
		require.ErrorIs(t, s.Sync(), errDisk)
		require.ErrorIs(t, s.Put(ctx, []byte("k"), nil), kv.ErrStopped)
	})
}

func TestExpirySurvivesAndItsSpaceComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx, key := open(t, kv.Options{}), t.Context(), numbered("k", 7)
		deadline := time.Now().Add(time.Minute)
		require.NoError(t, s.Update(ctx, func(tx *kv.Tx) error {
			time.Sleep(time.Second) // the clock was read before this
			return repeat(300, func(i int) error { return tx.Put(numbered("k", i), pad("", 4000), kv.TTL(time.Minute)) })
		}))
		require.NoError(t, s.Put(ctx, numbered("k", 0), []byte("stays")))
		require.NoError(t, s.Close())
		s.open(t, kv.Options{})
		require.NoError(t, s.Update(ctx, func(tx *kv.Tx) error {
			r, err := tx.Record(key)
			assert.True(t, deadline.Equal(r.Expires), "it expires at %v", r.Expires)
			return err
		}))
		time.Sleep(time.Until(deadline) - time.Nanosecond)
		require.Len(t, s.contents(t), 300)
		time.Sleep(time.Nanosecond)
		require.Equal(t, map[string]string{"k000000": "stays"}, s.contents(t))
		time.Sleep(time.Minute)
		require.EqualValues(t, 1, s.Stats().Shards[0].Records)
	})
}

func TestCursorTurnsAndSeesWrites(t *testing.T) {
	s := newStage(t, 4, 5<<10)
	at := func(key, _ []byte) string { return map[bool]string{true: "none", false: string(key)}[key == nil] }
	require.NoError(t, s.Update(t.Context(), func(tx *kv.Tx) error {
		c := tx.Cursor(rangeOf("b..zz"))
		assert.Equal(t, []string{"b", "none", "none", "b", "m", "b", "z", "none", "z", "m", "b", "none", "z"}, []string{
			at(c.Next()), at(c.Prev()), at(c.Prev()), at(c.Next()), at(c.Next()), at(c.Prev()),
			at(c.Last()), at(c.Next()), at(c.Prev()), at(c.Seek([]byte("c"))), at(c.Seek(nil)),
			at(c.Seek([]byte("zzz"))), at(c.Prev()),
		})
		c.First()
		_, _, _ = tx.Delete([]byte("b")), tx.Put([]byte("c"), nil), tx.DeleteRange(rangeOf("d..n"))
		assert.Equal(t, []string{"c", "z", "c", "none"}, []string{at(c.Next()), at(c.Next()), at(c.Prev()), at(c.Prev())})
		return nil
	}))
}
