package rangelock

import (
	"bytes"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
)

// A mutexLog records each set of mutexes that a goroutine holds at once, in the
// order taken. The manager's is -1, and a table's is its index.
type mutexLog struct {
	mu   sync.Mutex
	held map[string][]int
	sets [][]int
}

func watchMutexes(m *Manager) *mutexLog {
	log := &mutexLog{held: map[string][]int{}}
	all := []*mutex{&m.mu}
	for _, t := range m.layout.Load().tables {
		all = append(all, &t.mu)
	}
	for i, mu := range all {
		mu.watch = func(held bool) {
			var stack [32]byte
			goroutine := string(bytes.Fields(stack[:runtime.Stack(stack[:], false)])[1])
			log.mu.Lock()
			defer log.mu.Unlock()
			if set := log.held[goroutine]; held {
				log.held[goroutine] = append(set, i-1)
				log.sets = append(log.sets, slices.Clone(log.held[goroutine]))
			} else {
				log.held[goroutine] = slices.DeleteFunc(set, func(n int) bool { return n == i-1 })
			}
		}
	}
	return log
}

func (l *mutexLog) take() [][]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	sets := l.sets
	l.sets = nil
	return sets
}

func threeTables() *Manager {
	m := New(Options{})
	m.SetBounds(keys.Bounds{[]byte("g"), []byte("p")})
	return m
}

// deadlockThree makes three owners, one in each table, wait for one another.
func deadlockThree(t *testing.T, owners [3]*Owner) {
	names := []string{"a", "h", "q"}
	for i, o := range owners {
		require.NoError(t, o.LockKey(t.Context(), []byte(names[i]), Exclusive))
	}
	var wg sync.WaitGroup
	for i, o := range owners {
		wg.Go(func() {
			err := o.Lock(t.Context(), keys.Prefix([]byte(names[(i+1)%3])), Shared)
			assert.Equal(t, i == 2, err != nil, err)
			o.Release()
		})
		synctest.Wait()
	}
	wg.Wait()
}

func TestNotificationTakesNoParentMutex(t *testing.T) {
	var mutexIn func(reflect.Type) bool
	seen := map[reflect.Type]bool{}
	mutexIn = func(typ reflect.Type) bool {
		if typ == reflect.TypeFor[sync.Mutex]() || typ == reflect.TypeFor[sync.RWMutex]() {
			return true
		}
		if seen[typ] || typ == reflect.TypeFor[*Manager]() || typ == reflect.TypeFor[*table]() {
			return false
		}
		seen[typ] = true
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array:
			return mutexIn(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				if mutexIn(field.Type) {
					return true
				}
			}
		}
		return false
	}
	require.False(t, mutexIn(reflect.TypeFor[Owner]()), "a top lock has a mutex")
	require.True(t, mutexIn(reflect.TypeFor[table]()))

	synctest.Test(t, func(t *testing.T) {
		m := threeTables()
		log := watchMutexes(m)
		writer := m.NewOwner()
		require.NoError(t, writer.LockKey(t.Context(), []byte("h"), Exclusive))
		for range 3 {
			go func() { assert.NoError(t, m.NewOwner().LockKey(t.Context(), []byte("h"), Shared)) }()
		}
		synctest.Wait()
		log.take()
		writer.Release()
		synctest.Wait()
		require.Equal(t, [][]int{{1}}, log.take(), "releasing and waking three takes one mutex, once")
		require.Len(t, m.Locks()[0].Holders, 3)
	})
}

func TestAtMostOneMutexMoreThanTables(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := threeTables()
		log := watchMutexes(m)
		o := m.NewOwner()
		require.NoError(t, o.Lock(t.Context(), keys.All(), Exclusive))
		o.Release()
		require.Equal(t, [][]int{{0}, {1}, {2}, {0}, {1}, {2}}, log.take(), "acquire and release hold one at a time")

		deadlockThree(t, [3]*Owner{m.NewOwner(), m.NewOwner(), m.NewOwner()})
		sets := log.take()
		require.Contains(t, sets, []int{-1, 0, 1, 2}, "the detector ran")
		for _, set := range sets {
			require.True(t, len(set) == 1 || set[0] == -1 && slices.IsSorted(set) && len(set) <= 3+1, set)
		}
	})
}

func TestTopLockEndsWithItsTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := threeTables()
		var gone []weak.Pointer[Owner]
		func() {
			owners := [3]*Owner{m.NewOwner(), m.NewOwner(), m.NewOwner()}
			deadlockThree(t, owners)
			require.NoError(t, owners[0].Lock(t.Context(), keys.All(), Shared))
			owners[0].Release()
			for _, o := range owners {
				require.Empty(t, o.held)
				gone = append(gone, weak.Make(o))
			}
		}()
		synctest.Wait()
		runtime.GC()
		for _, o := range gone {
			require.True(t, o.Value() == nil, "the manager still refers to an owner")
		}
		require.Empty(t, m.Locks())
		require.NotZero(t, m.Stats().Sublocks, "only the lower level is cached")
	})
}

func TestHugeTransactionSharesItsTable(t *testing.T) {
	m := New(Options{})
	table, huge, other := m.layout.Load().tables[0], m.NewOwner(), m.NewOwner()
	var key [16]byte
	for i := range 3*lotSize + 1 {
		_, err := huge.AcquireKey(t.Context(), numbered(&key, scatter(i)), Request{Mode: Exclusive, Points: -1})
		require.NoError(t, err)
	}
	sorted, most := 0, 0
	table.mu.watch = func(bool) {
		now := table.claims[Exclusive].keys.size
		sorted, most = now, max(most, now-sorted, sorted-now)
	}

	require.False(t, other.TryLock(keys.Prefix(numbered(&key, scatter(7))), Shared))
	require.Equal(t, 3*lotSize+1, sorted)
	huge.Release()
	require.Zero(t, sorted)
	require.Equal(t, lotSize, most, "keys sorted or released in one visit")
	require.True(t, other.TryLock(keys.All(), Shared))
}
