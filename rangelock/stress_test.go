package rangelock

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/check"
	"github.com/boltwork/boltwork/trace/check/checktest"
)

var stressRounds = flag.Int("stress.rounds", 150, "transactions for each goroutine of the bank tests")

// A bank's balances are guarded by range locks alone, so the race detector and
// the audits both notice a failure to exclude. They always sum to zero.
type bank struct {
	m        *Manager
	balances [24]int
}

func account(i int) []byte { return []byte{byte(i)} }

func (b *bank) transfer(ctx context.Context, o *Owner, rng *rand.Rand) error {
	from := rng.IntN(len(b.balances))
	pair := [2]int{from, (from + 1 + rng.IntN(len(b.balances)-1)) % len(b.balances)}
	var slots [2]Slot
	for _, q := range []Request{{Mode: Shared, Adaptive: rng.IntN(4) > 0}, {Mode: Exclusive, NoWait: rng.IntN(16) == 0}} {
		for i, n := range pair {
			var err error
			if slots[i], err = o.AcquireKey(ctx, account(n), q); err != nil {
				return err
			}
			if v, ok := slots[i].Load(); !ok {
				slots[i].Fill(b.value(n))
			} else if !bytes.Equal(v.Data, b.value(n).Data) {
				return fmt.Errorf("account %d is %d, but cached as %q", n, b.balances[n], v.Data)
			}
			if rng.IntN(4) == 0 {
				runtime.Gosched()
			}
		}
	}
	for i, n := range pair {
		b.balances[n] += 2*i - 1
		slots[i].Store(b.value(n))
	}
	return nil
}

func (b *bank) value(n int) Value {
	return Value{Data: fmt.Appendf(nil, "%*d", b.balances[n]&3*20, b.balances[n])}
}

// swap reads a range and exchanges its ends under a range lock.
func (b *bank) swap(ctx context.Context, o *Owner, rng *rand.Rand) error {
	lo := rng.IntN(len(b.balances))
	hi := min(lo+rng.IntN(8), len(b.balances)-1)
	for _, q := range []Request{{Mode: Shared, Adaptive: true}, {Mode: Exclusive}} {
		if err := o.Acquire(ctx, keys.Between(account(lo), account(hi+1)), q); err != nil {
			return err
		}
	}
	b.balances[lo], b.balances[hi] = b.balances[hi], b.balances[lo]
	return nil
}

func (b *bank) audit(ctx context.Context, o *Owner, _ *rand.Rand) error {
	if err := o.Lock(ctx, keys.All(), Shared); err != nil {
		return err
	}
	sum := 0
	for _, balance := range b.balances {
		sum += balance
	}
	if sum != 0 {
		return fmt.Errorf("the balances sum to %d", sum)
	}
	return nil
}

func (b *bank) client(t *testing.T, seed uint64) {
	o, rng := b.m.NewOwner(), rand.New(rand.NewPCG(seed, 0))
	for range *stressRounds {
		patience := time.Hour
		if rng.IntN(8) == 0 {
			patience = time.Duration(rng.IntN(200)) * time.Microsecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		job := []func(context.Context, *Owner, *rand.Rand) error{b.audit, b.swap, b.transfer}[min(rng.IntN(6), 2)]
		_, err := update(o, func() error { return job(ctx, o, rng) })
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, ErrWouldBlock) && !assert.NoError(t, err) {
			return
		}
	}
}

// runBank runs clients, and meanwhile changes the bounds and calls also.
func runBank(t *testing.T, opts Options, also func()) {
	b := &bank{m: New(opts)}
	var running atomic.Int32
	var wg sync.WaitGroup
	for seed := range uint64(12) {
		running.Add(1)
		wg.Go(func() {
			defer running.Add(-1)
			b.client(t, seed)
		})
	}
	for rng := rand.New(rand.NewPCG(1, 1)); running.Load() > 0; time.Sleep(200 * time.Microsecond) {
		var bounds keys.Bounds
		for range rng.IntN(6) {
			bounds = append(bounds, account(rng.IntN(len(b.balances))))
		}
		b.m.SetBounds(bounds)
		assert.NoError(t, audit(b.m))
		also()
	}
	wg.Wait()
	require.NoError(t, b.audit(t.Context(), b.m.NewOwner(), nil))
	stats := b.m.Stats()
	t.Logf("%+v", stats)
	require.NotZero(t, stats.Waits)
	require.Zero(t, stats.Timeouts)
}

func TestBank(t *testing.T) {
	t.Run("untraced", func(t *testing.T) { runBank(t, Options{}, func() {}) })
	t.Run("small cache", func(t *testing.T) { runBank(t, Options{CacheBytes: 3 << 10}, func() {}) })
	t.Run("traced", func(t *testing.T) { runBank(t, Options{Tracer: checktest.Start(t)}, func() {}) })
	t.Run("traced now and then", func(t *testing.T) {
		tracer := new(trace.Tracer)
		runBank(t, Options{Tracer: tracer}, func() {
			var file bytes.Buffer
			assert.NoError(t, tracer.Start(&file, trace.Options{Lossless: true, BufferSize: 1 << 18}))
			time.Sleep(200 * time.Microsecond)
			assert.NoError(t, tracer.Stop())
			report, err := check.Trace(&file)
			assert.NoError(t, err)
			assert.Equal(t, check.OK, report.Verdict, "%s", report)
		})
	})
}

// TestUpgradeStorms has 50 goroutines read one place, let the others run, and write it.
func TestUpgradeStorms(t *testing.T) {
	const clients, commits = 50, 40
	var n atomic.Uint64
	ctx := t.Context()
	for name, transaction := range map[string]func(*Owner) error{
		"counter":      func(o *Owner) error { return readThenWrite(ctx, o, runtime.Gosched, 7) },
		"same scan":    func(o *Owner) error { return scanThenInsert(ctx, o, runtime.Gosched, 0, 2e6) },
		"growing scan": func(o *Owner) error { return scanThenInsert(ctx, o, runtime.Gosched, 0, 2e6+n.Add(1)) },
		"sliding scan": func(o *Owner) error { return scanThenInsert(ctx, o, runtime.Gosched, n.Add(1), 2e6+n.Load()) },
	} {
		t.Run(name, func(t *testing.T) {
			m := New(Options{})
			var runs atomic.Int64
			var wg sync.WaitGroup
			for range clients {
				wg.Go(func() {
					o := m.NewOwner()
					for range commits {
						n, err := update(o, func() error { return transaction(o) })
						assert.NoError(t, err)
						runs.Add(int64(n))
					}
				})
			}
			wg.Wait()
			each := float64(runs.Load()) / (clients * commits)
			t.Logf("%.3f runs a commit", each)
			require.LessOrEqual(t, each, 1.1)
		})
	}
}
