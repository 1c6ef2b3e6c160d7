package scaletest

import (
	"bytes"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func TestHeapAndDiskStayBoundedUnderLoadWithASnapshotOpen(t *testing.T) {
	const n, writers = 4000, 4
	before := liveHeap()
	s := open(t, t.TempDir(), small())
	s.fill(n, scattered, bytes.Repeat([]byte("a"), 4000))
	_, live := s.count()
	snap, err := s.Snapshot()
	require.NoError(t, err)

	// Writers pause between transactions while the heap is measured.
	var measuring sync.RWMutex
	var wg sync.WaitGroup
	value := make([]byte, 4000)
	for range writers {
		wg.Go(func() {
			for i := range 48 * *scale {
				measuring.RLock()
				s.fill(250, func(j int) []byte { return scattered((i*250 + j) % n) }, value)
				measuring.RUnlock()
			}
		})
	}
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	for running := true; running; {
		disk := s.disk("*.shard")
		measuring.Lock()
		heap, stats := liveHeap()-before, s.Stats()
		measuring.Unlock()
		// A snapshot pins two memtables at most, each of which may have filled the budget.
		if heap-stats.PinnedMemory > 2*small().MemoryBudget || stats.PinnedMemory > 2*small().MemoryBudget || disk-stats.PinnedDisk > 5*live {
			t.Errorf("heap %d and disk %d, of which a snapshot pins %d and %d", heap, disk, stats.PinnedMemory, stats.PinnedDisk)
		}
		select {
		case <-done:
			running = false
		case <-time.After(20 * time.Millisecond):
		}
	}

	stats := s.Stats()
	require.Greater(t, stats.Checkpoints, uint64(10))
	require.Equal(t, 1, stats.Snapshots)
	require.Positive(t, stats.OldestSnapshot)
	require.Positive(t, stats.PinnedDisk)
	seen := 0
	for _, v := range snap.Scan(kv.All(), kv.NoCopy) {
		seen += bytes.Count(v, []byte("a"))
	}
	require.Equal(t, n*4000, seen)
	require.NoError(t, snap.Close())
	require.Zero(t, s.Stats().PinnedDisk)
}

func TestCommitsLargerThanTheBudget(t *testing.T) {
	s, n := open(t, t.TempDir(), small()), 50_000**scale
	huge := bytes.Repeat([]byte("0123456789abcdef"), kv.MaxValueSize/16)
	longKey := bytes.Repeat([]byte("k"), kv.MaxKeySize)
	require.NoError(t, s.Put(t.Context(), longKey, huge))
	require.NoError(t, s.Update(t.Context(), func(tx *kv.Tx) error {
		for i := range n {
			if err := tx.Put(scattered(i), huge[:300]); err != nil {
				return err
			}
		}
		return nil
	}))
	require.Positive(t, s.Stats().Stalls, "the second waited for the first to be checkpointed")
	require.NoError(t, s.Close())

	s = open(t, s.dir, small())
	got, err := s.Get(t.Context(), longKey)
	require.NoError(t, err)
	require.True(t, bytes.Equal(huge, got))
	require.NoError(t, s.Update(t.Context(), func(tx *kv.Tx) error { return tx.DeleteRange(kv.Range{Start: scattered(0), End: longKey}) }))
	require.Less(t, s.Stats().LogWritten, int64(kv.MaxKeySize+100), "a range delete is one entry")
	require.NoError(t, s.Check(t.Context()))
}

func TestKeysKeptFromAScanDoNotKeepLargeValues(t *testing.T) {
	const n, size = 8000, 1000
	s := open(t, t.TempDir(), small())
	s.load(n, ascending, make([]byte, size))
	snap, err := s.Snapshot()
	require.NoError(t, err)
	defer snap.Close()
	for _, opts := range [][]kv.ScanOption{nil, {kv.KeysOnly}} {
		kept := make([][]byte, 0, n)
		before := liveHeap()
		for key := range snap.Scan(kv.All(), opts...) {
			kept = append(kept, key)
		}
		require.Less(t, liveHeap()-before, int64(n*size/8))
		require.Equal(t, ascending(n-1), kept[n-1])
	}
}
