package isolationtest

// The scripts and the histories cover serializability, durability and waiting,
// and close_test.go covers Close. Here are the package's other promises.

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func TestUpdateInsideViewAtAnySize(t *testing.T) {
	s := open(t, kv.Options{MemoryBudget: 128 << 10, ShardSize: 256 << 10})
	s.fill(t, 10, 0)
	require.NoError(t, s.View(t.Context(), func(snap *kv.Snapshot) error {
		before := collect(snap, kv.All())
		for range snap.Scan(kv.All(), kv.Limit(3)) {
			s.fill(t, 500, 4<<10) // sixteen times the budget
		}
		require.NoError(t, s.Compact(t.Context()))
		assert.Equal(t, before, collect(snap, kv.All()))
		return nil
	}))
	require.Len(t, s.contents(t), 500)
}

func TestRetryKeepsItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := open(t, kv.Options{}), t.Context()
		// rival holds a key, and will ask for "mine" once the caller waits for that.
		rival := func(tx *kv.Tx, key string, want error) {
			require.NoError(t, tx.Put([]byte(key), nil))
			go func() {
				time.Sleep(time.Second)
				assert.ErrorIs(t, tx.Put([]byte("mine"), nil), want)
				assert.NoError(t, tx.Rollback())
			}()
		}
		older, err := s.Begin(ctx)
		require.NoError(t, err)
		var younger *kv.Tx
		runs := 0
		require.NoError(t, s.Update(ctx, func(tx *kv.Tx) error {
			require.NoError(t, tx.Put([]byte("mine"), nil))
			if runs++; runs == 1 {
				younger, _ = s.Begin(ctx)
				rival(older, "first", nil)
				assert.ErrorIs(t, tx.Put([]byte("first"), nil), kv.ErrDeadlock)
				return errors.New("an error that hides the deadlock")
			}
			rival(younger, "second", kv.ErrDeadlock)
			return tx.Put([]byte("second"), nil)
		}))
		synctest.Wait()
		require.Equal(t, 2, runs)
		require.Equal(t, map[string]string{"mine": "", "second": ""}, s.contents(t))
	})
}

func TestNestedUpdateTimesOutAndIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx, runs := open(t, kv.Options{}), t.Context(), 0
		err := s.Update(ctx, func(tx *kv.Tx) error {
			runs++
			_ = tx.Put(nil, nil)
			return s.Put(ctx, nil, nil)
		}, kv.Label("outer"))
		require.ErrorIs(t, err, kv.ErrLockTimeout)
		require.ErrorContains(t, err, `"outer" holds EX`)
		require.Equal(t, 1, runs)
		require.Empty(t, s.contents(t))
	})
}

func TestPanicReleasesEveryLock(t *testing.T) {
	s, ctx := open(t, tiny()), t.Context()
	s.fill(t, 1, 0)
	abandon := func(leave func()) {
		_ = s.Update(ctx, func(tx *kv.Tx) error {
			_ = tx.Put([]byte("z"), nil)
			for range tx.Scan(kv.All()) {
				leave()
			}
			return nil
		})
	}
	require.PanicsWithValue(t, "mine", func() { abandon(func() { panic("mine") }) })
	together(t, 1, func(context.Context, int) error { abandon(runtime.Goexit); return errors.New("it went on") })
	require.Panics(t, func() { _ = s.View(ctx, func(*kv.Snapshot) error { panic("mine") }) })
	require.Empty(t, s.Locks())
	require.Zero(t, s.Stats().Transactions+s.Stats().Snapshots)
	require.Len(t, s.contents(t), 1)
}

func TestCancelledWhileStalledForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, tiny())
		s.disk.hold()
		go func() { assert.NoError(t, s.Put(t.Context(), []byte("large"), pad("", 1<<20))) }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, s.Put(ctx, []byte("late"), nil), context.DeadlineExceeded)
		s.disk.release(nil)
		synctest.Wait()
		require.Empty(t, s.Locks())
		require.Equal(t, map[string]string{"large": ""}, s.contents(t))
	})
}

// scribble changes b, and whatever an append to it can reach.
func scribble(b []byte) { copy(b[:cap(b)], bytes.Repeat([]byte("!"), cap(b))) }

func TestCallerOwnsItsBytes(t *testing.T) {
	s, ctx := open(t, tiny()), t.Context()
	want := map[string]string{"a": "1", "b": "2", "c": "3", "d": "4", "e": "5", "f": "6"}
	var kept [][]byte
	spoilAll := func(r reader) error {
		for k, v := range r.Scan(kv.All()) {
			assert.Equal(t, want[string(k)], string(v))
			again, _ := r.Get(k)
			scribble(k)
			scribble(v)
			scribble(again)
		}
		c := r.Cursor(kv.All())
		for k, v := c.Last(); k != nil; k, v = c.Prev() {
			scribble(k)
			kept = append(kept, v)
		}
		assert.Equal(t, want, collect(r, kv.All()))
		return r.Err()
	}
	require.NoError(t, s.Update(ctx, func(tx *kv.Tx) error {
		for k, v := range want {
			key, value, gap := []byte(k), []byte(v), rangeOf(k+"0.."+k+"1")
			_, _ = tx.Put(key, value), tx.DeleteRange(gap)
			for _, b := range [][]byte{key, value, gap.Start, gap.End} {
				scribble(b)
			}
		}
		return spoilAll(tx)
	}))
	for range 2 { // from the memtable, then from a shard
		for range 2 { // filling the locks' cache, then from it
			require.NoError(t, s.Update(ctx, func(tx *kv.Tx) error { return spoilAll(tx) }))
		}
		require.NoError(t, s.View(ctx, func(snap *kv.Snapshot) error { return spoilAll(snap) }))
		s.reopen(t)
	}
	require.Equal(t, bytes.Repeat([]byte("654321"), 7), bytes.Join(kept, nil))
}

func TestAnyBytesAreAKey(t *testing.T) {
	s, ctx := open(t, tiny()), t.Context()
	longest := bytes.Repeat([]byte{0xff}, kv.MaxKeySize)
	keys := [][]byte{{}, {0}, {0, 0}, {0xff}, {0xff, 0}, longest[1:], longest}
	check := func(r reader) error {
		var back, forth [][]byte
		for k, v := range r.Scan(kv.Prefix(nil), kv.Reverse) {
			again, _ := r.Get(k)
			assert.Equal(t, [][]byte{{}, {}}, [][]byte{v, again})
			back = slices.Insert(back, 0, k)
		}
		c := r.Cursor(kv.All())
		for k, _ := c.First(); k != nil; k, _ = c.Next() {
			forth = append(forth, k)
		}
		assert.True(t, assert.ObjectsAreEqual(keys, back) && assert.ObjectsAreEqual(keys, forth))
		assert.Len(t, collect(r, kv.Prefix([]byte{0xff})), 4)
		assert.Len(t, collect(r, kv.Key(longest)), 1)
		return r.Err()
	}
	require.NoError(t, repeat(len(keys), func(i int) error { return s.Put(ctx, keys[i], nil) }))
	for range 2 {
		require.NoError(t, s.Update(ctx, func(tx *kv.Tx) error { return check(tx) }))
		require.NoError(t, s.View(ctx, func(snap *kv.Snapshot) error { return check(snap) }))
		s.reopen(t)
	}
}

func TestWritingInsideAScanSkipsAndRepeatsNothing(t *testing.T) {
	const n = 600
	for name, opts := range map[string][]kv.ScanOption{
		"forward": nil, "reverse": {kv.Reverse}, "lent": {kv.NoCopy}, "skipping": {kv.ForUpdate, kv.SkipLocked},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, kv.Options{ShardSize: 8 << 10})
			s.fill(t, n, 20)
			require.NoError(t, s.Compact(t.Context()))
			var seen []int
			require.NoError(t, s.Update(t.Context(), func(tx *kv.Tx) error {
				for k, v := range tx.Scan(kv.All(), opts...) {
					i := number(v)
					seen = append(seen, i)
					_, _ = tx.Delete(k), tx.Delete(numbered("k", n-1-i))
					_ = tx.Put(append(numbered("k", (i+n/2)%n), '+'), []byte("-1"))
				}
				return nil
			}))
			if name == "reverse" {
				slices.Reverse(seen)
			}
			require.Len(t, seen, n)
			for i := range n {
				require.Equal(t, i, seen[i])
			}
			require.Len(t, s.contents(t), n)
		})
	}
}

func TestScanThatBreaksOffLocksLittleMore(t *testing.T) {
	s, ctx := open(t, kv.Options{}), t.Context()
	s.fill(t, 2000, 0)
	for _, read := range []int{1, 4, 5, 13, 100, 1000} {
		require.NoError(t, s.Update(ctx, func(tx *kv.Tx) error {
			for _, v := range tx.Scan(kv.All()) {
				if number(v) == read-1 {
					break
				}
			}
			write := func(r kv.Range) error {
				return s.Update(ctx, func(other *kv.Tx) error { return other.Lock(r, kv.Exclusive) }, kv.NoWait)
			}
			assert.ErrorIs(t, write(kv.Key(numbered("k", read-1))), kv.ErrWouldBlock)
			return write(kv.Range{Start: numbered("k", read+min(read+3, 256))})
		}), "after %d records", read)
	}
}
