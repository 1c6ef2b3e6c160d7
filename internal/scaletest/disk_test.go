package scaletest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

// These tests run on synctest's clock, on which the store's own work takes no time.

// requireAtRest waits a few seconds, and checks the disk against the live data.
func (s store) requireAtRest(records int) {
	time.Sleep(4 * time.Second)
	synctest.Wait()
	got, live := s.count()
	require.Equal(s.t, records, got)
	require.LessOrEqual(s.t, s.disk("*.shard"), max(live*5/2, mib))
	require.LessOrEqual(s.t, s.disk("*.log"), int64(2*mib))
}

func TestShardsSplitAndMergeUnasked(t *testing.T) {
	for name, key := range map[string]func(int) []byte{"random": scattered, "ascending": ascending, "descending": descending, "shared prefix": prefixed} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, n := open(t, t.TempDir(), small()), 12_000**scale
				s.fill(n, key, make([]byte, 600-len(key(0))))
				s.requireAtRest(n)
				_, live := s.count()
				shards := s.Stats().Shards
				require.Less(t, int64(len(shards)), 3*live/mib)
				for _, shard := range shards {
					require.LessOrEqual(t, shard.LiveBytes, int64(mib))
				}

				s.each(n, func(tx *kv.Tx, i int) error {
					if i%10 == 0 {
						return nil
					}
					return tx.Delete(key(i))
				})
				s.requireAtRest(n / 10)
				require.Less(t, len(s.Stats().Shards), len(shards)/2)

				require.NoError(t, s.Update(t.Context(), func(tx *kv.Tx) error { return tx.DeleteRange(kv.All()) }))
				s.requireAtRest(0)
				require.Len(t, s.Stats().Shards, 1)
			})
		})
	}
}

func TestDiskAtRestForAnySizeOfValue(t *testing.T) {
	for _, size := range []int{0, 700, 1500, 1600, 4100, 8200, 16400, 100_000} {
		synctest.Test(t, func(t *testing.T) {
			s, n := open(t, t.TempDir(), small()), 3*mib/(size+200)
			s.fill(n, scattered, make([]byte, size))
			for range 3 { // few enough to be made in place
				s.requireAtRest(n)
				s.fill(1+n/200, scattered, make([]byte, size))
			}
			s.requireAtRest(n)
		})
	}
}

func TestExpiredRecordsGiveTheirSpaceBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 10_000
		s := open(t, t.TempDir(), small())
		s.fill(n, scattered, make([]byte, 600), kv.TTL(time.Hour))
		s.fill(n/20, scattered, make([]byte, 600), kv.TTL(1000*time.Hour))
		s.requireAtRest(n)
		require.NoError(t, s.Close())

		s = open(t, s.dir, small())
		time.Sleep(time.Hour - time.Minute)
		tx, err := s.Begin(t.Context())
		require.NoError(t, err)
		time.Sleep(2 * time.Minute)
		records, _ := count(t, tx)
		require.Equal(t, n, records, "nothing goes that an open transaction takes to be live")
		require.NoError(t, tx.Rollback())
		s.requireAtRest(n / 20)
	})
}

func TestCompactGivesSpaceBackNow(t *testing.T) {
	const n = 10_000
	s := open(t, t.TempDir(), nil)
	require.Less(t, s.disk("*"), int64(2*mib), "an empty store")
	s.fill(n, ascending, make([]byte, 600))
	require.NoError(t, s.Compact(t.Context()))
	require.NoError(t, s.Update(t.Context(), func(tx *kv.Tx) error { return tx.DeleteRange(kv.Range{End: ascending(n / 6)}) }))
	require.NoError(t, s.Compact(t.Context()))
	_, live := s.count()
	require.Less(t, s.disk("*.shard"), live*6/5)
	require.LessOrEqual(t, s.disk("*.log"), int64(mib))
}

func TestLoadIsLargerThanMemoryAndAllOrNothing(t *testing.T) {
	s, n := open(t, t.TempDir(), small()), 60_000**scale
	s.fill(10, scattered, []byte("old"))
	value, peak := make([]byte, 1000), int64(0)
	load := func(stopAt int) error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		return s.Load(ctx, func(yield func(kv.Record, error) bool) {
			for i := 0; i < n && yield(kv.Record{Key: scattered(i), Value: value}, nil); i++ {
				if i%20_000 == 0 {
					peak = max(peak, liveHeap())
				}
				if i == stopAt {
					cancel()
				}
			}
		})
	}
	for _, stopAt := range []int{n / 4, n - 1} {
		require.ErrorIs(t, load(stopAt), context.Canceled)
		records, live := s.count()
		require.Equal(t, [2]int64{10, 10 * (8 + 3 + 32)}, [2]int64{int64(records), live})
		require.Less(t, s.disk("*"), int64(2*mib))
	}
	require.NoError(t, load(-1))
	records, live := s.count()
	require.Equal(t, [2]int64{int64(n), int64(n) * (8 + 1000 + 32)}, [2]int64{int64(records), live})
	require.Less(t, peak, int64(32*mib))
	require.Zero(t, s.disk("*.tmp"))
	require.Less(t, s.Stats().LogWritten, int64(mib), "it bypasses the log")
}
