package rangelock

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// numbered writes a 16-byte key into buf. Like real keys, they share a prefix.
func numbered(buf *[16]byte, n uint64) []byte {
	binary.BigEndian.PutUint64(buf[copy(buf[:], "account/"):], n)
	return buf[:]
}

// scatter spreads consecutive numbers over the key space, 256 or more apart.
func scatter(n int) uint64 { return uint64(n) * 0x9e3779b97f4a7c15 << 8 }

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// BenchmarkMutex is the unit in which the other costs are stated.
func BenchmarkMutex(b *testing.B) {
	var mu sync.Mutex
	for b.Loop() {
		mu.Lock()
		mu.Unlock() //nolint:staticcheck // the empty section is what is measured
	}
}

// BenchmarkKey locks and releases one key: a cached one, a new one each time with
// the cache full, and a new one with caching off.
func BenchmarkKey(b *testing.B) {
	run := func(opts Options, step int) func(*testing.B) {
		return func(b *testing.B) {
			o, ctx, n := New(opts).NewOwner(), b.Context(), 0
			var buf [16]byte
			once := func() {
				n += step
				must(o.LockKey(ctx, numbered(&buf, scatter(n)), Exclusive))
				o.Release()
			}
			for range 200_000 {
				once()
			}
			b.ReportAllocs()
			for b.Loop() {
				once()
			}
		}
	}
	b.Run("hit", run(Options{}, 0))
	b.Run("miss", run(Options{}, 1))
	b.Run("uncached", run(Options{CacheBytes: -1}, 1))
}

// BenchmarkNewRange locks and releases a range never seen before, in a random
// place among the ranges that another owner holds, with the cache warm.
func BenchmarkNewRange(b *testing.B) {
	for _, held := range []int{0, 1000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint("held=", held), func(b *testing.B) {
			m, ctx, n := New(Options{}), b.Context(), 0
			var start, end [16]byte
			lockNext := func(o *Owner) {
				n++
				must(o.Lock(ctx, Range{Start: numbered(&start, scatter(n)), End: numbered(&end, scatter(n)+100)}, Exclusive))
			}
			other, o := m.NewOwner(), m.NewOwner()
			for range held {
				lockNext(other)
			}
			for range 150_000 {
				lockNext(o)
				o.Release()
			}
			b.ReportAllocs()
			for b.Loop() {
				lockNext(o)
				o.Release()
			}
		})
	}
}

// BenchmarkManyKeys is one transaction that locks n keys in random order and
// then, perhaps, a range over them all. The cost is for each key.
func BenchmarkManyKeys(b *testing.B) {
	for i, n := range []int{10_000, 1_000_000, 10_000, 1_000_000} {
		thenRange := i >= 2
		b.Run(fmt.Sprintf("range=%t/n=%d", thenRange, n), func(b *testing.B) {
			o := New(Options{}).NewOwner()
			var buf [16]byte
			for b.Loop() {
				for i := range n {
					_, err := o.AcquireKey(b.Context(), numbered(&buf, scatter(i)), Request{Mode: Exclusive, Points: -1})
					must(err)
				}
				if thenRange {
					must(o.Lock(b.Context(), Range{}, Shared))
				}
				o.Release()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/key")
		})
	}
}

// BenchmarkCachedRead reads under a lock from a million records, with the cache
// on and off. A miss reads from a stand-in for storage, which takes a
// microsecond.
func BenchmarkCachedRead(b *testing.B) {
	const records = 1_000_000
	for _, spread := range []string{"skewed", "uniform"} {
		rng := rand.New(rand.NewPCG(1, 2))
		zipf := rand.NewZipf(rng, 1.01, 1, records-1)
		picks := make([]uint32, 1<<21)
		for i := range picks {
			if picks[i] = rng.Uint32N(records); spread == "skewed" {
				picks[i] = uint32(zipf.Uint64())
			}
		}
		b.Run(spread+"/cache=on", func(b *testing.B) { cachedRead(b, Options{}, picks) })
		b.Run(spread+"/cache=off", func(b *testing.B) { cachedRead(b, Options{CacheBytes: -1}, picks) })
	}
}

func cachedRead(b *testing.B, opts Options, picks []uint32) {
	o, ctx, record := New(opts).NewOwner(), b.Context(), make([]byte, 100)
	var buf [16]byte
	n, reads := 0, 0
	once := func(storage func()) {
		n++
		slot, err := o.AcquireKey(ctx, numbered(&buf, uint64(picks[n%len(picks)])), Request{Mode: Shared, Adaptive: true})
		must(err)
		if _, ok := slot.Load(); !ok {
			reads++
			storage()
			slot.Fill(Value{Data: record, Found: true})
		}
		o.Release()
	}
	for range len(picks) / 4 {
		once(func() {})
	}
	reads = 0
	for b.Loop() {
		once(work)
	}
	b.ReportMetric(100*(1-float64(reads)/float64(b.N)), "%hits")
}

// update runs fn until it is not a deadlock's victim, and counts the runs.
func update(o *Owner, fn func() error) (runs int, err error) {
	o.Begin("")
	for {
		runs++
		err = fn()
		o.Release()
		if !errors.Is(err, ErrDeadlock) {
			return runs, err
		}
		o.Retry()
	}
}

// readThenWrite reads the numbered keys, calls between, and locks them to write.
func readThenWrite(ctx context.Context, o *Owner, between func(), numbers ...uint64) error {
	var buf [16]byte
	for _, q := range [...]Request{{Mode: Shared, Adaptive: true}, {Mode: Exclusive, Points: -1}} {
		for _, n := range numbers {
			slot, err := o.AcquireKey(ctx, numbered(&buf, n), q)
			if err != nil {
				return err
			}
			if q.Mode == Exclusive {
				slot.Store(Value{Data: buf[:8], Found: true})
			}
		}
		if q.Adaptive {
			between()
		}
	}
	return nil
}

// BenchmarkTransfer has many goroutines read two of a few keys, work for about
// a microsecond, and write both.
func BenchmarkTransfer(b *testing.B) {
	for _, accounts := range []uint64{4, 32} {
		for _, clients := range []int{2, 50, 1000} {
			b.Run(fmt.Sprintf("keys=%d/clients=%d", accounts, clients), func(b *testing.B) {
				contend(b, clients, func(o *Owner) error {
					from := rand.Uint64N(accounts)
					return readThenWrite(b.Context(), o, work, from, (from+1+rand.Uint64N(accounts-1))%accounts)
				})
			})
		}
	}
}

// BenchmarkScanInsert has many goroutines scan one place, each with an extent of
// its own, work for about a microsecond, and insert a key there.
func BenchmarkScanInsert(b *testing.B) {
	for _, clients := range []int{50, 1000} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			contend(b, clients, func(o *Owner) error {
				return scanThenInsert(b.Context(), o, work, 0, 2e6+rand.Uint64N(1e6))
			})
		})
	}
}

// scanThenInsert reads a range of numbered keys, calls between, and locks a key
// from 1e6 up to 2e6 to write.
func scanThenInsert(ctx context.Context, o *Owner, between func(), from, to uint64) error {
	var start, end [16]byte
	r := Range{Start: numbered(&start, from), End: numbered(&end, to)}
	if err := o.Acquire(ctx, r, Request{Mode: Shared, Adaptive: true, Points: -1}); err != nil {
		return err
	}
	between()
	_, err := o.AcquireKey(ctx, numbered(&start, 1e6+rand.Uint64N(1e6)), Request{Mode: Exclusive, Points: -1})
	return err
}

// BenchmarkCounter has many goroutines read and write one of four keys. In
// between they work, or they yield, so that nearly all are always queued.
func BenchmarkCounter(b *testing.B) {
	run := func(name string, between func()) {
		for _, clients := range []int{50, 1000} {
			b.Run(fmt.Sprintf("%s/clients=%d", name, clients), func(b *testing.B) {
				contend(b, clients, func(o *Owner) error {
					return readThenWrite(b.Context(), o, between, rand.Uint64N(4))
				})
			})
		}
	}
	run("work", work)
	run("yield", runtime.Gosched)
}

// work keeps the processor busy for a microsecond.
func work() {
	for start, spent := time.Now(), time.Duration(0); spent < time.Microsecond; {
		spent = time.Since(start)
	}
}

func contend(b *testing.B, clients int, transaction func(*Owner) error) {
	m := New(Options{})
	var started, runs atomic.Int64
	var wg sync.WaitGroup
	for range clients {
		wg.Go(func() {
			o, total := m.NewOwner(), 0
			for started.Add(1) <= int64(b.N) {
				n, err := update(o, func() error { return transaction(o) })
				must(err)
				total += n
			}
			runs.Add(int64(total))
		})
	}
	wg.Wait()
	require.Empty(b, m.Locks())
	b.ReportMetric(float64(runs.Load())/float64(b.N), "runs/op")
	b.ReportMetric(float64(m.Stats().Waits)/float64(b.N), "waits/op")
}
