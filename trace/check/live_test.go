package check_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/rangelock"
	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/check"
)

// transact takes a few random locks, and reads under each.
func transact(ctx context.Context, tr *trace.Tracer, o *rangelock.Owner, rng *rand.Rand) {
	defer o.Release()
	for range 3 {
		first := byte(rng.IntN(40))
		r := keys.Single([]byte{first})
		if rng.IntN(4) == 0 {
			r = keys.Between([]byte{first}, []byte{first + 1 + byte(rng.IntN(8))})
		}
		if o.Lock(ctx, r, rangelock.Shared+rangelock.Mode(rng.IntN(2))) != nil {
			return
		}
		tr.Emit(trace.Event{Kind: trace.IOBegin, Owner: o.ID()})
		runtime.Gosched()
		tr.Emit(trace.Event{Kind: trace.IOEnd, Owner: o.ID(), Mode: trace.SH, Start: r.Start, End: r.End})
	}
}

func TestTracesOfARunningManagerPass(t *testing.T) {
	var tr trace.Tracer
	m := rangelock.New(rangelock.Options{Tracer: &tr, CacheBytes: 16 << 10})
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	for seed := range uint64(8) {
		wg.Go(func() {
			for o, rng := m.NewOwner(), rand.New(rand.NewPCG(seed, 0)); ctx.Err() == nil; {
				transact(ctx, &tr, o, rng)
			}
		})
	}
	o, rng := m.NewOwner(), rand.New(rand.NewPCG(8, 0))
	var waits uint64
	for round := range byte(40) {
		var buf bytes.Buffer
		require.NoError(t, tr.Start(&buf, trace.Options{Lossless: true}))
		for i := range round % 8 {
			m.SetBounds(keys.Bounds{{round + 1}, {round + 3 + i}})
			transact(ctx, &tr, o, rng)
		}
		require.NoError(t, tr.Stop())
		report := mustCheck(t, buf.Bytes())
		require.Equal(t, check.OK, report.Verdict, report.String())
		waits += report.Waits
	}
	require.Positive(t, waits)
}

func BenchmarkTrace(b *testing.B) {
	var tr trace.Tracer
	var buf bytes.Buffer
	require.NoError(b, tr.Start(&buf, trace.Options{Lossless: true}))
	o, rng := rangelock.New(rangelock.Options{Tracer: &tr}).NewOwner(), rand.New(rand.NewPCG(1, 0))
	for range 10_000 {
		transact(b.Context(), &tr, o, rng)
	}
	require.NoError(b, tr.Stop())
	var events uint64
	for b.Loop() {
		report, err := check.Trace(bytes.NewReader(buf.Bytes()))
		require.NoError(b, err)
		require.Equal(b, check.OK, report.Verdict)
		events += report.Events
	}
	b.ReportMetric(float64(events)/b.Elapsed().Seconds(), "events/s")
}
