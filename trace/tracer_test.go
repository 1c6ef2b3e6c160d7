package trace_test

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/boltwork/boltwork/trace"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// record returns the trace of what run emits.
func record(tb testing.TB, tr *trace.Tracer, run func()) []byte {
	tb.Helper()
	var buf bytes.Buffer
	require.NoError(tb, tr.Start(&buf, trace.Options{Lossless: true}))
	run()
	require.NoError(tb, tr.Stop())
	return buf.Bytes()
}

func readAll(data []byte) ([]trace.Event, error) {
	var events []trace.Event
	for e, err := range trace.Read(bytes.NewReader(data)) {
		if err != nil {
			return events, err
		}
		events = append(events, e.Clone())
	}
	return events, nil
}

func mustRead(tb testing.TB, data []byte) []trace.Event {
	tb.Helper()
	events, err := readAll(data)
	require.NoError(tb, err)
	return events
}

func kindsOf(events []trace.Event) []trace.Kind {
	var kinds []trace.Kind
	for _, e := range events {
		kinds = append(kinds, e.Kind)
	}
	return kinds
}

// flood emits n events of about a kilobyte, numbered by Seq from 1.
func flood(tr *trace.Tracer, n uint64) {
	key := make([]byte, 1000)
	for seq := range n {
		tr.Emit(trace.Event{Kind: trace.Hit, Owner: 1, Seq: seq + 1, Flags: trace.Single, Start: key})
	}
}

// A gate is a writer that blocks until it is opened, and then fails if err is set.
type gate struct {
	open chan struct{}
	err  error
	bytes.Buffer
}

func (g *gate) Write(p []byte) (int, error) {
	if <-g.open; g.err != nil {
		return 0, g.err
	}
	return g.Buffer.Write(p)
}

func TestOffAndNilTracersDoNothing(t *testing.T) {
	for _, tr := range []*trace.Tracer{nil, {}} {
		tr.SetLister(nil)
		tr.Opened(1, false)
		tr.Synced(2)
		tr.Emit(trace.Event{Kind: trace.Snapshot})
		assert.False(t, tr.On())
		require.NoError(t, tr.Stop())
		require.ErrorIs(t, tr.Dump(io.Discard), trace.ErrNoRing)
	}
}

func TestMisuseIsAnError(t *testing.T) {
	var tr trace.Tracer
	require.Error(t, (*trace.Tracer)(nil).StartRing(0))
	require.Error(t, tr.Start(nil, trace.Options{}))
	require.Error(t, tr.StartRing(-1))
	record(t, &tr, func() {
		require.ErrorIs(t, tr.StartRing(0), trace.ErrStarted)
		require.ErrorIs(t, tr.Dump(io.Discard), trace.ErrNoRing)
	})
}

func TestALateTraceBeginsWithTheStoreAndItsLocks(t *testing.T) {
	var tr trace.Tracer
	tr.SetLister(func(frozen func(iter.Seq[trace.Event])) {
		frozen(func(yield func(trace.Event) bool) { yield(trace.Event{Kind: trace.ListLock, Lock: 3}) })
	})
	tr.Opened(5, true)
	tr.Synced(9)
	for range 2 {
		events := mustRead(t, record(t, &tr, func() { tr.Synced(9) }))
		require.Equal(t, []trace.Kind{trace.Start, trace.Open, trace.ListLock, trace.Sync, trace.Stop, trace.ListLock, trace.End}, kindsOf(events))
		assert.EqualValues(t, 9, events[1].Seq)
		assert.Equal(t, trace.NoSync, events[1].Flags)
	}
}

func TestEventsKeepTheOrderOfACriticalSection(t *testing.T) {
	var tr trace.Tracer
	var mu sync.Mutex
	var seq uint64
	events := mustRead(t, record(t, &tr, func() {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for range 5000 {
					mu.Lock()
					seq++
					tr.Emit(trace.Event{Kind: trace.Commit, Seq: seq})
					mu.Unlock()
				}
			})
		}
		wg.Wait()
	}))
	require.Len(t, events, 40003)
	for i := 1; i <= 40000; i++ {
		if events[i].Seq != uint64(i) || events[i].Time < events[i-1].Time {
			require.Fail(t, "out of order", "%s after %s", &events[i], &events[i-1])
		}
	}
}

func TestASlowWriterLosesEventsAndCountsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tr trace.Tracer
		w := &gate{open: make(chan struct{})}
		require.NoError(t, tr.Start(w, trace.Options{BufferSize: 1}))
		flood(&tr, 500)
		close(w.open)
		synctest.Wait()
		tr.Emit(trace.Event{Kind: trace.Snapshot})
		require.NoError(t, tr.Stop())

		events := mustRead(t, w.Bytes())
		tail := events[len(events)-4:]
		require.Equal(t, []trace.Kind{trace.Lost, trace.Snapshot, trace.Stop, trace.End}, kindsOf(tail))
		assert.EqualValues(t, 500-(len(events)-5), tail[0].Other)
	})
}

func TestLosslessRecordingWaitsForTheWriter(t *testing.T) {
	for _, writeErr := range []error{nil, errors.New("disk full")} {
		synctest.Test(t, func(t *testing.T) {
			var tr trace.Tracer
			w := &gate{open: make(chan struct{}), err: writeErr}
			require.NoError(t, tr.Start(w, trace.Options{Lossless: true, BufferSize: 1}))
			done := make(chan struct{}, 1)
			go func() {
				flood(&tr, 500)
				done <- struct{}{}
			}()
			synctest.Wait()
			require.Empty(t, done)
			close(w.open)
			<-done
			require.ErrorIs(t, tr.Stop(), writeErr)
			if writeErr == nil {
				assert.Len(t, mustRead(t, w.Bytes()), 503)
			}
		})
	}
}

func TestAStuckProgramsEventsReachTheWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tr trace.Tracer
		var buf bytes.Buffer
		require.NoError(t, tr.Start(&buf, trace.Options{}))
		tr.Emit(trace.Event{Kind: trace.Begin, Owner: 1})
		time.Sleep(time.Second)
		synctest.Wait()
		events, err := readAll(buf.Bytes())
		require.NoError(t, tr.Stop())
		require.ErrorIs(t, err, trace.ErrCut)
		assert.Equal(t, []trace.Kind{trace.Start, trace.Begin}, kindsOf(events))
	})
}

func TestAnOversizedEventIsCountedAsLost(t *testing.T) {
	var tr trace.Tracer
	events := mustRead(t, record(t, &tr, func() {
		tr.Emit(trace.Event{Kind: trace.Create, Lock: 1, Start: make([]byte, 16<<20+1)})
	}))
	assert.Equal(t, []trace.Kind{trace.Start, trace.Lost, trace.Stop, trace.End}, kindsOf(events))
}

func TestARingKeepsTheLastMoments(t *testing.T) {
	var tr trace.Tracer
	dump := func() []trace.Event {
		var buf bytes.Buffer
		require.NoError(t, tr.Dump(&buf))
		return mustRead(t, buf.Bytes())
	}
	require.NoError(t, tr.StartRing(256<<10))
	flood(&tr, 10)
	events := dump()
	assert.Len(t, events, 13)
	assert.Zero(t, events[0].Flags, "nothing is overwritten yet")

	flood(&tr, 5000)
	events = dump()
	assert.Equal(t, trace.Partial, events[0].Flags)
	hits := events[1 : len(events)-2]
	assert.InDelta(t, 256, len(hits), 70)
	for i, e := range hits {
		require.EqualValues(t, 5001-len(hits)+i, e.Seq)
	}
	require.NoError(t, tr.Stop())
}

// emitTransfer emits the events of a transaction that reads and writes two
// cached keys.
func emitTransfer(tr *trace.Tracer, id uint64) {
	key := []byte("account/00001234")
	tr.Emit(trace.Event{Kind: trace.Begin, Owner: id, Label: "transfer"})
	for _, mode := range []trace.Mode{trace.SH, trace.EX} {
		for lock := range uint64(2) {
			tr.Emit(trace.Event{Kind: trace.Promote, Owner: id, Lock: 1 + lock*id, Mode: mode})
			tr.Emit(trace.Event{Kind: trace.Hit, Owner: id, Seq: id, Flags: trace.Single, Start: key})
		}
	}
	tr.Emit(trace.Event{Kind: trace.IOBegin, Owner: id})
	tr.Emit(trace.Event{Kind: trace.Dequeue, Owner: id, Lock: 1})
	tr.Emit(trace.Event{Kind: trace.Dequeue, Owner: id, Lock: 1 + id})
	tr.Emit(trace.Event{Kind: trace.Release, Owner: id})
	tr.Emit(trace.Event{Kind: trace.Commit, Owner: id, Seq: id})
}

func TestEmitDoesNotAllocate(t *testing.T) {
	var tr trace.Tracer
	require.NoError(t, tr.StartRing(0))
	assert.Zero(t, testing.AllocsPerRun(1000, func() { emitTransfer(&tr, 7) }))
	require.NoError(t, tr.Stop())
}

func BenchmarkEmitTransfer(b *testing.B) {
	var tr trace.Tracer
	require.NoError(b, tr.Start(io.Discard, trace.Options{Lossless: true}))
	b.Run("serial", func(b *testing.B) {
		for id := uint64(1); b.Loop(); id++ {
			emitTransfer(&tr, id)
		}
	})
	b.Run("parallel", func(b *testing.B) {
		b.RunParallel(func(pb *testing.PB) {
			for id := uint64(1); pb.Next(); id++ {
				emitTransfer(&tr, id)
			}
		})
	})
	require.NoError(b, tr.Stop())
}
