package memtable

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/keys"
)

// testKey gives half of the keys a prefix longer than the index abbreviates.
func testKey(n int) []byte { return fmt.Appendf(nil, "%s%05d", strings.Repeat("p", n%2*30), n) }

// stateAt replays ops, the nth of which has sequence number n+1, and returns the
// live keys with their values.
func stateAt(ops []batch.Op, seq int) map[string]string {
	state := make(map[string]string)
	for _, op := range ops[:seq] {
		switch op.Kind {
		case batch.Put:
			state[string(op.Key)] = string(op.Value)
		case batch.Delete:
			delete(state, string(op.Key))
		default:
			for k := range state {
				if op.Range().Contains([]byte(k)) {
					delete(state, k)
				}
			}
		}
	}
	return state
}

// Readers at fixed sequence numbers see fixed states while the writer goes on.
func TestReadersSeeTheirOwnState(t *testing.T) {
	const seed = 1
	t.Logf("seed %d", seed)
	rng := rand.New(rand.NewPCG(seed, 0))
	ops := make([]batch.Op, 6000)
	for i := range ops {
		n := rng.IntN(1 + rng.IntN(3000))
		switch roll := rng.IntN(200); {
		case roll == 0:
			ops[i] = batch.RangeOp(batch.DeleteRange, keys.Between(testKey(n), testKey(n+2+2*rng.IntN(100))))
		case roll == 1:
			ops[i] = batch.Op{Kind: batch.Put, Key: testKey(n), Value: make([]byte, maxShared+i)}
		case roll < 30:
			ops[i] = batch.Op{Kind: batch.Delete, Key: testKey(n)}
		default:
			ops[i] = batch.Op{Kind: batch.Put, Key: testKey(n), Value: fmt.Append(nil, i)}
		}
	}
	table := New(0)
	var applied atomic.Int64
	turns := make(chan struct{})
	var readers sync.WaitGroup
	for r := range 2 {
		readers.Go(func() {
			rng := rand.New(rand.NewPCG(seed, uint64(r+1)))
			for range turns {
				seq := int(applied.Load())
				checkState(t, table, ops, seq-rng.IntN(2)*rng.IntN(seq), rng.IntN(2) == 0)
			}
		})
	}
	for i := range ops {
		table.Apply(uint64(i+1), &ops[i])
		applied.Store(int64(i + 1))
		if i%400 == 0 {
			readers.Go(table.Sort)
		}
		if i%170 == 0 {
			turns <- struct{}{}
		}
	}
	close(turns)
	readers.Wait()
}

func checkState(t *testing.T, table *Table, ops []batch.Op, seq int, reverse bool) {
	want := stateAt(ops, seq)
	var c Cursor
	var order []string
	c.Open(table, uint64(seq), reverse)
	for ok := c.Seek(keys.All()); ok; ok = c.Next() {
		var e Entry
		value, live := want[string(c.Key)]
		if !table.Get(c.Key, uint64(seq), &e) || c.Deleted == live || e.Deleted == live || string(c.Value) != value || string(e.Value) != value {
			t.Errorf("at %d, key %s is wrong", seq, c.Key)
		}
		delete(want, string(c.Key))
		order = append(order, string(c.Key))
	}
	if reverse {
		slices.Reverse(order)
	}
	if len(want) > 0 || !slices.IsSorted(order) {
		t.Errorf("at %d, %d keys are missing, or they are out of order", seq, len(want))
	}
}

func TestEveryVersionOfAHotKeyIsFewStepsAway(t *testing.T) {
	const versions = 5000
	table, key := New(0), []byte("hot")
	for seq := uint64(1); seq <= versions; seq++ {
		table.Apply(seq, &batch.Op{Kind: batch.Put, Key: key, Value: fmt.Append(nil, seq)})
	}
	for seq := uint64(1); seq <= versions; seq++ {
		var e Entry
		require.True(t, table.Get(key, seq, &e))
		require.Equal(t, fmt.Sprint(seq), string(e.Value))
	}
	jumps := 0
	for n, _ := table.arena.node(ref(table.last.Load())); n.jump != 0; n, _ = table.arena.node(n.jump) {
		jumps++
	}
	require.LessOrEqual(t, jumps, 14)
}

func TestMayHaveWritten(t *testing.T) {
	table := New(0)
	for n := range 10 {
		table.Apply(uint64(n+1), &batch.Op{Kind: batch.Put, Key: testKey(2 * n)})
	}
	third := keys.Single(testKey(4))
	require.True(t, table.MayHaveWritten(third, 2, 100))
	require.False(t, table.MayHaveWritten(third, 3, 100))
	require.True(t, table.MayHaveWritten(third, 3, 2), "it gives up on the safe side")
	op := batch.RangeOp(batch.DeleteRange, keys.All())
	table.Apply(11, &op)
	require.True(t, table.MayHaveWritten(third, 10, 100))
}
