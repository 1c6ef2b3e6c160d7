package isolationtest

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

var (
	soak = flag.Duration("soak", 0, "run random histories for this long in all, and race with Close for a quarter of it")
	seed = flag.Uint64("seed", 1, "the seed of the random histories")
)

// A world is a store on which clients play rounds. Each round is one history.
type world struct {
	*store
	keys     int32
	spaces   int // the most that pad a value in this round
	clock    atomic.Int64
	values   atomic.Int32
	canceled atomic.Int64

	// A load shows before it has its sequence number, so where replay is to place
	// it by that, snapshots are taken between loads.
	exactLoads bool
	loading    sync.RWMutex
	loads      []*event // this round's, in order
}

func (w *world) betweenLoads() (unlock func()) {
	if !w.exactLoads {
		return func() {}
	}
	w.loading.RLock()
	return w.loading.RUnlock
}

// observe reads all the keys, while nothing else runs.
func (w *world) observe(t *testing.T) (all state, e *event) {
	s := step{hi: w.keys}
	e = &event{what: "observer", called: w.clock.Add(1)}
	require.NoError(t, w.View(t.Context(), func(snap *kv.Snapshot) error {
		for k, v := range snap.Scan(kv.All()) {
			s.note(k, v)
		}
		return nil
	}))
	for _, p := range s.seen {
		all[p.key] = p.value
	}
	e.steps, e.done = []step{s}, w.clock.Add(1)
	return all, e
}

// play returns one round's history, which ends with a read of every key.
func (w *world) play(t *testing.T, round, clients, calls int) (history []*event) {
	// Large values split the shards, and small ones let them merge again.
	w.spaces, w.loads = []int{60_000 / int(w.keys), 0}[round%2], nil
	stop := meanwhile(t, func() error {
		time.Sleep(rand.N(20 * time.Millisecond))
		return w.Compact(t.Context())
	})
	histories := make([][]*event, clients)
	together(t, clients, func(ctx context.Context, i int) error {
		c := client{world: w, Rand: rand.New(rand.NewPCG(*seed, uint64(round*clients+i)))}
		defer func() { histories[i] = c.history }()
		return repeat(calls, func(int) error { return c.call(ctx) })
	})
	stop()
	_, last := w.observe(t)
	for _, h := range histories {
		history = append(history, h...)
	}
	return append(history, last)
}

// rounds calls check for at least so many rounds, and until the store has been
// through all that the test is about.
func (w *world) rounds(t *testing.T, least int, check func(round int) (calls int, err error)) {
	t.Logf("seed %d", *seed)
	const tests = 4 // that share the soak
	calls, end := 0, time.Now().Add(*soak/tests)
	for round := 0; ; round++ {
		n, err := check(round)
		require.NoError(t, err, "round %d", round)
		calls += n
		s := w.Stats()
		summary := fmt.Sprintf("%d histories, %d calls, %d splits, %d merges, %d deadlocks, %d cancellations",
			round+1, calls, s.Splits, s.Merges, s.Retries, w.canceled.Load())
		if min(s.Splits, s.Merges, s.Retries, uint64(w.canceled.Load())) == 0 {
			require.Less(t, round, 20*least, "too tame: %s", summary)
		} else if round+1 >= least && time.Now().After(end) {
			t.Log(summary)
			return
		}
	}
}

func withAndWithoutTrace(t *testing.T, test func(*testing.T, *store)) {
	t.Run("traced", func(t *testing.T) { test(t, open(t, tiny())) })
	t.Run("untraced", func(t *testing.T) { test(t, openUntraced(t, tiny())) })
}

func TestShortHistories(t *testing.T) {
	withAndWithoutTrace(t, func(t *testing.T, s *store) {
		w := &world{store: s, keys: 12}
		w.rounds(t, 20, func(round int) (int, error) {
			initial, _ := w.observe(t)
			history := w.play(t, round, 5, 20)
			return len(history), search(initial, history)
		})
	})
}

func TestLongHistories(t *testing.T) {
	withAndWithoutTrace(t, func(t *testing.T, s *store) {
		w := &world{store: s, keys: maxKeys, exactLoads: true}
		w.rounds(t, 2, func(round int) (int, error) {
			initial, _ := w.observe(t)
			receipts, err := w.Watch(t.Context(), kv.Prefix([]byte("receipt")))
			require.NoError(t, err)
			defer receipts.Close()
			before := w.Stats().Seq
			history := w.play(t, round, 8, 200)
			w.number(t, history, receipts, before)
			return len(history), replay(initial, history)
		})
	})
}

// number gives each commit its sequence number. Those that no receipt has are
// the loads'. There must be no commit but those that were acknowledged.
func (w *world) number(t *testing.T, history []*event, receipts *kv.Watcher, seq uint64) {
	owners := make(map[string]*event)
	for _, e := range history {
		if e.commits && e.what == "update" {
			owners[string(e.receipt())] = e
		}
	}
	const end = "receipts end"
	require.NoError(t, w.Delete(t.Context(), []byte(end)))
	for commit := range receipts.Commits() {
		for seq++; seq < commit.Seq; seq++ {
			require.NotEmpty(t, w.loads, "nobody made commit %d", seq)
			w.loads[0].seq, w.loads = seq, w.loads[1:]
		}
		receipt := string(commit.Changes[0].Key)
		if receipt == end {
			break
		}
		require.NotNil(t, owners[receipt], "commit %d was reported as failed", seq)
		owners[receipt].seq = commit.Seq
		delete(owners, receipt)
	}
	require.NoError(t, receipts.Err())
	require.Empty(t, owners, "acknowledged, but not committed")
	require.Empty(t, w.loads, "acknowledged, but not committed")
}
