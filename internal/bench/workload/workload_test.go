package workload

import (
	"math"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

func TestShuffleIsAPermutation(t *testing.T) {
	for _, n := range []int{2, 3, 64, 65, 1000} {
		s, seen := newShuffle(uint64(n)), make([]bool, n)
		for i := range n {
			seen[s.index(i)] = true
		}
		assert.NotContains(t, seen, false, n)
	}
}

func TestChooserFollowsZipf(t *testing.T) {
	const n, draws = 100_000, 200_000
	for _, skew := range []float64{0, 0.5, 0.99, 2} {
		c, r, ranks := newChooser(n, skew), random(1), make([]int, draws)
		for i := range ranks {
			ranks[i] = c.rank(&r)
		}
		slices.Sort(ranks)
		sums := make([]float64, n+1)
		for rank := 1; rank <= n; rank++ {
			sums[rank] = sums[rank-1] + math.Pow(float64(rank), -skew)
		}
		for _, top := range []int{1, 2, 10, 1000, n / 2, n} {
			below, _ := slices.BinarySearch(ranks, top)
			assert.InDelta(t, sums[top]/sums[n], float64(below)/draws, 0.005, "skew %v, top %d", skew, top)
		}
	}
}

func TestLedgerAllowsRacingWritesInEitherOrder(t *testing.T) {
	l, d := make(ledger, 1), newDataset(Params{Keys: 2, KeySize: 8})
	allowed := func() (all []uint32) {
		for version := range uint32(6) {
			if l.check(d, 0, l.oldest(0), version) == nil {
				all = append(all, version)
			}
		}
		return all
	}
	slow, slowAlone := l.begin(0)
	quick, quickAlone := l.begin(0)
	assert.Equal(t, []uint32{0, 1, 2}, allowed())
	l.end(0, quick, quickAlone)
	l.end(0, slow, slowAlone)
	assert.Equal(t, []uint32{1, 2}, allowed())
	last, alone := l.begin(0)
	l.end(0, last, alone)
	assert.Equal(t, []uint32{3}, allowed())

	// A burst too long for the ledger to follow must not raise a false alarm.
	slow, slowAlone = l.begin(0)
	for range 2 * lagUnknown {
		version, alone := l.begin(0)
		l.end(0, version, alone)
	}
	l.end(0, slow, slowAlone)
	assert.Contains(t, allowed(), slow)
}

func TestCorpusTerms(t *testing.T) {
	terms := func(text string) map[string]uint32 {
		c, err := ReadCorpus(t.Context(), fstest.MapFS{"f": {Data: []byte(text)}, "binary": {Data: []byte("no\x00")}})
		require.NoError(t, err)
		require.Len(t, c.files, 1)
		counts := map[string]uint32{}
		for _, p := range c.files[0].postings {
			counts[string(c.term(p.term))] = p.count
		}
		return counts
	}
	want := map[string]uint32{"größe": 2, "a_1": 1}
	assert.Equal(t, want, terms("größe a_1\ngröße"))
	assert.Equal(t, want, terms("\ufeffGröße, A_1\r\n\r\n(GRÖßE)\xff\r\n"))
	assert.Equal(t, map[string]uint32{strings.Repeat("x", maxTermSize): 1}, terms(strings.Repeat("x", 5000)))

	_, err := ReadCorpus(t.Context(), fstest.MapFS{"binary": {Data: []byte{0}}})
	assert.ErrorContains(t, err, "no text file")
}

func TestResolve(t *testing.T) {
	resolve := func(name string, valueSize int) Params {
		i := slices.IndexFunc(All, func(w Workload) bool { return w.Name == name })
		return All[i].Resolve(Params{Keys: Default, KeySize: 16, ValueSize: valueSize, Skew: Default})
	}
	assert.Equal(t, Params{Keys: 100_000, KeySize: 16, ValueSize: 100}, resolve("get", Default))
	assert.Equal(t, Params{Keys: 100_000, KeySize: 16, ValueSize: 1000, Skew: 0.99}, resolve("ycsb-a", Default))
	assert.Equal(t, Params{Keys: 255, KeySize: 16, ValueSize: 1 << 20}, resolve("put", 1<<20))
	assert.Equal(t, Params{Keys: 32, KeySize: 16, ValueSize: 8}, resolve("transfer-hot", 0))
}

// An oracle answers from the dataset without allocating, and keeps no write.
type oracle struct {
	data       *Dataset
	key, value []byte
}

func (o *oracle) Get(key []byte) ([]byte, error) {
	o.value = o.data.appendValue(o.value[:0], o.data.positionOf(key), 0)
	return o.value, nil
}

func (o *oracle) Scan(r keys.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	first := 0
	if r.Start != nil {
		first = int(o.data.positionOf(r.Start) >> o.data.shift)
	}
	for i := first; i < min(first+opts.Limit, o.data.Keys); i++ {
		o.key = o.data.appendKey(o.key[:0], o.data.position(i))
		value, _ := o.Get(o.key)
		if err := visit(o.key, value); err != nil {
			return err
		}
	}
	return nil
}

func (o *oracle) Put(_, _ []byte) error { return nil }
func (o *oracle) Delete([]byte) error   { return nil }

func (o *oracle) Update(_ []uint64, fn func(engine.Tx) error) error { return fn(o) }

// oracleSteps yields a step of each workload that an oracle can satisfy.
func oracleSteps(yield func(string, Step) bool) {
	for _, w := range All {
		if slices.Contains([]string{"ycsb-a", "ycsb-b", "scan-reverse", "fill", "fill-ascending", "load", Index}, w.Name) {
			continue
		}
		p := w.Resolve(Params{Clients: 1, Keys: Default, KeySize: 16, ValueSize: 100, Skew: Default, ScanLength: 50})
		job := w.Plan(p)
		if !yield(w.Name, job.Step(NewClient(0, &oracle{data: job.Preload}, p))) {
			return
		}
	}
}

func TestStepsDoNotAllocate(t *testing.T) {
	for name, step := range oracleSteps {
		var err error
		allocs := testing.AllocsPerRun(20, func() {
			for i := 0; i < 200 && err == nil; i++ {
				_, err = step()
			}
		})
		require.NoError(t, err, name)
		assert.Zero(t, allocs, name)
	}
}

// BenchmarkStep bounds the harness's own cost from above: it includes the
// oracle's, which builds each record that it returns.
func BenchmarkStep(b *testing.B) {
	for name, step := range oracleSteps {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := step(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
