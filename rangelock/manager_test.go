package rangelock

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
)

func TestBadRequests(t *testing.T) {
	m, ctx := New(Options{}), t.Context()
	o := m.NewOwner()
	for _, mode := range []Mode{Null, 3, 255} {
		require.ErrorIs(t, o.Lock(ctx, keys.All(), mode), ErrMode)
		require.ErrorIs(t, o.LockKey(ctx, nil, mode), ErrMode)
		require.False(t, o.TryLock(keys.All(), mode))
	}
	require.Equal(t, "Mode(3)", Mode(3).String())
	require.ErrorIs(t, o.Lock(ctx, keys.Between([]byte("b"), []byte("a")), Shared), keys.ErrReversed)
	require.NoError(t, o.Lock(ctx, keys.Between(nil, []byte{}), Exclusive))
	require.Zero(t, m.Stats())
	o.Release()
	o.Release()
}

func TestArgumentsAreCopied(t *testing.T) {
	m := New(Options{})
	o, buf := m.NewOwner(), []byte("acmx")
	m.SetBounds(keys.Bounds{buf[2:3]})
	require.NoError(t, o.Lock(t.Context(), keys.Between(buf[:1], buf[1:2]), Exclusive))
	slot, err := o.AcquireKey(t.Context(), buf[3:], Request{Mode: Exclusive})
	require.NoError(t, err)
	slot.Store(Value{Data: buf})
	clear(buf)

	v, _ := slot.Load()
	require.Equal(t, "acmx", string(v.Data))
	locks := m.Locks()
	require.Equal(t, `["a", "c") "x"`, locks[0].Range.String()+" "+locks[1].Range.String())
	require.Equal(t, keys.Bounds{[]byte("m")}, m.layout.Load().bounds)
	dump, err := json.Marshal(locks)
	require.NoError(t, err)
	require.Contains(t, string(dump), `"State":"EX"`)
}

func TestSlotEndsWithItsLock(t *testing.T) {
	o := New(Options{}).NewOwner()
	old, err := o.AcquireKey(t.Context(), []byte("a"), Request{Mode: Exclusive})
	require.NoError(t, err)
	id := o.ID()
	o.Release()
	require.Equal(t, id, o.ID())
	slot, err := o.AcquireKey(t.Context(), []byte("b"), Request{Mode: Exclusive})
	require.NoError(t, err)
	require.NotEqual(t, id, o.ID())
	old.Store(Value{Data: []byte("meant for a")})
	_, ok := slot.Load()
	require.False(t, ok)
}

func TestWaitEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, key := New(Options{Timeout: time.Second}), []byte("k")
		holder, o := m.NewOwner(), m.NewOwner()
		canceled, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, holder.LockKey(canceled, key, Exclusive), "a context matters only to a wait")
		require.ErrorIs(t, o.LockKey(canceled, key, Shared), context.Canceled)

		var timeout *TimeoutError
		require.ErrorAs(t, o.LockKey(t.Context(), key, Shared), &timeout)
		require.Equal(t, holder.ID(), timeout.Blocker.Owner)
		stats := m.Stats()
		require.Equal(t, []uint64{2, 1}, []uint64{stats.Waits, stats.Timeouts})
		require.Equal(t, time.Second, stats.WaitTime)

		// A wake-up meant for an earlier wait must not end this one.
		require.Len(t, o.wait.wake, 1)
		require.ErrorIs(t, o.LockKey(t.Context(), key, Shared), ErrLockTimeout)
	})
}

func TestNoTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(Options{Timeout: -1})
		holder := m.NewOwner()
		require.True(t, holder.TryLock(keys.All(), Exclusive))
		time.AfterFunc(time.Hour, holder.Release)
		require.NoError(t, m.NewOwner().Lock(t.Context(), keys.All(), Shared))
	})
}

func TestHitAllocatesNothing(t *testing.T) {
	o, ctx, key, r := New(Options{}).NewOwner(), t.Context(), []byte("key"), keys.Prefix([]byte("p"))
	require.Zero(t, testing.AllocsPerRun(100, func() {
		o.Begin("label")
		for _, q := range [...]Request{{Mode: Shared, Adaptive: true}, {Mode: Exclusive}, {Mode: Shared}} {
			slot, err := o.AcquireKey(ctx, key, q)
			must(err)
			slot.Store(Value{Data: key})
			must(o.Acquire(ctx, r, q))
		}
		o.Release()
	}))
}

// read locks the numbered key, offers a value, and reports whether one was cached.
func read(o *Owner, n uint64, size int) bool {
	defer o.Release()
	slot, err := o.AcquireKey(context.Background(), numbered(new([16]byte), n), Request{Mode: Shared})
	must(err)
	_, ok := slot.Load()
	slot.Fill(Value{Data: make([]byte, size)})
	return ok
}

func TestBudgetFollowsTheBusyTable(t *testing.T) {
	const budget, stripe, working = 256 << 10, 1 << 20, 500
	m := New(Options{CacheBytes: budget})
	var bounds keys.Bounds
	for i := range uint64(300) {
		bounds = append(bounds, numbered(new([16]byte), i*stripe))
	}
	m.SetBounds(bounds)
	o := m.NewOwner()
	for _, base := range []uint64{7 * stripe, 200 * stripe, 3 * stripe} {
		hits := 0
		for range 60 {
			hits = 0
			for n := range uint64(working) {
				if read(o, base+n, 100) {
					hits++
				}
			}
			require.LessOrEqual(t, m.Stats().CacheBytes, int64(budget))
		}
		assert.Greater(t, hits, working*8/10)
	}
	require.NotZero(t, m.Stats().Evictions)
	checkInvariants(t, m)
	m.Close()
	require.Zero(t, m.Stats().CacheBytes)
}

func TestKeysUsedOnceDoNotFlushTheCache(t *testing.T) {
	o := New(Options{CacheBytes: 16 << 10}).NewOwner()
	for range hitPoints {
		read(o, 0, 8)
	}
	for n := range uint64(400) { // about seven times what fits
		read(o, 1+n, 8)
	}
	require.True(t, read(o, 0, 8))
}

func TestWhatIsNotCached(t *testing.T) {
	o := New(Options{}).NewOwner()
	read(o, 1, maxCachedBytes)
	require.False(t, read(o, 1, maxCachedBytes), "a large value")

	m := New(Options{CacheBytes: -1})
	o = m.NewOwner()
	for range 3 {
		require.False(t, read(o, 1, 8), "caching is off")
	}
	require.Equal(t, Stats{Misses: 3}, m.Stats())
}

func TestSublockBytesCoversASublock(t *testing.T) {
	require.LessOrEqual(t, int(unsafe.Sizeof(sublock{})+unsafe.Sizeof(node{})+unsafe.Sizeof(bucket{})), sublockBytes)
}

// TestManyLocks has two owners fill a range for which a third waits. Then the
// bounds change, and each takes a range over its keys.
func TestManyLocks(t *testing.T) {
	const n = 20_000
	synctest.Test(t, func(t *testing.T) {
		m := New(Options{})
		owners := []*Owner{m.NewOwner(), m.NewOwner()}
		var buf, end [16]byte
		for i := range uint64(n) {
			for half, o := range owners {
				must(o.LockKey(t.Context(), numbered(&buf, uint64(half)*n+n-1-i), Exclusive))
			}
			if i == 0 {
				go func() { assert.NoError(t, m.NewOwner().Lock(t.Context(), keys.All(), Exclusive)) }()
				synctest.Wait()
			}
		}
		m.SetBounds(keys.Bounds{numbered(&buf, n/2)})
		for half, o := range owners {
			require.True(t, o.TryLock(keys.Between(numbered(&buf, uint64(half)*n), numbered(&end, uint64(half+1)*n)), Exclusive))
			require.False(t, o.TryLock(keys.All(), Shared))
		}
		for _, o := range owners {
			o.Release()
		}
		synctest.Wait()
		require.Equal(t, 1, m.Stats().Sublocks)
	})
}

func TestTreeFindsOverlaps(t *testing.T) {
	m, rng := New(Options{}), rand.New(rand.NewPCG(1, 1))
	random := func() *sublock {
		start := byte(rng.IntN(200))
		s := &sublock{id: rng.Uint64(), buf: []byte{start, start + 1 + byte(rng.IntN(12))}, startLen: 1, extentLen: 2, shape: bounded}
		if rng.IntN(100) == 0 {
			s.shape = endless
		}
		return s
	}
	var tr tree
	var live []*sublock
	for step := range 3000 {
		if len(live) > 0 && rng.IntN(300) < len(live) {
			i := rng.IntN(len(live))
			m.unplant(&tr, &live[i].node)
			live = slices.Delete(live, i, i+1)
		} else {
			s := random()
			s.node, live = m.plant(&tr, s), append(live, s)
		}
		auditNode(tr.root, func(ok bool, what string) {
			if !ok {
				t.Fatalf("step %d: not true: %s", step, what)
			}
		})
		r, found := random().extent(), map[*sublock]bool{}
		tr.root.overlapping(r, func(s *sublock) bool { found[s] = true; return true })
		require.False(t, slices.ContainsFunc(live, func(s *sublock) bool { return found[s] != s.extent().Overlaps(r) }))
		require.Equal(t, len(live), tr.size)
	}
}
