package kvds

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"
	dstest "github.com/ipfs/go-datastore/test"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

var keyA, keyB = ds.NewKey("/a"), ds.NewKey("/b")

func open(t *testing.T, opts *kv.Options) *Datastore {
	t.Helper()
	d, err := Open(t.TempDir(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

func run(t *testing.T, r ds.Read, q query.Query) []query.Entry {
	t.Helper()
	results, err := r.Query(t.Context(), q)
	require.NoError(t, err)
	entries, err := results.Rest()
	require.NoError(t, err)
	return entries
}

func requireValue(t *testing.T, r ds.Read, key ds.Key, want string) {
	t.Helper()
	value, err := r.Get(t.Context(), key)
	require.NoError(t, err)
	require.Equal(t, want, string(value))
}

func requireMissing(t *testing.T, r ds.Read, key ds.Key) {
	t.Helper()
	_, err := r.Get(t.Context(), key)
	require.Same(t, ds.ErrNotFound, err)
}

// fill puts n values of the given size, under /k.
func fill(t *testing.T, d *Datastore, n, size int) {
	t.Helper()
	b, err := d.Batch(t.Context())
	require.NoError(t, err)
	for i := range n {
		require.NoError(t, b.Put(t.Context(), ds.NewKey(fmt.Sprintf("/k/%06d", i)), make([]byte, size)))
	}
	require.NoError(t, b.Commit(t.Context()))
}

// The suite makes some 300,000 commits, one after another, so it runs without syncs.
// The small budget takes its data through checkpoints and splits.
func TestSuite(t *testing.T) {
	d := open(t, &kv.Options{NoSync: true, MemoryBudget: 16 << 20, ShardSize: 1 << 20})
	dstest.SubtestAll(t, d)
	require.NoError(t, d.Check(t.Context()))
}

func TestQueriesMatchTheNaiveOnes(t *testing.T) {
	const seed = 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	randomKey := func() string { return fmt.Sprintf("/%d/%d", random.IntN(3), random.IntN(400)) }
	ctx, d, model := t.Context(), open(t, &kv.Options{NoSync: true}), ds.NewMapDatastore()
	for i := range 1500 {
		key, value := ds.NewKey(randomKey()), []byte{byte(random.IntN(8))}
		require.NoError(t, d.Put(ctx, key, value))
		require.NoError(t, model.Put(ctx, key, value))
		if i == 700 {
			require.NoError(t, d.CollectGarbage(ctx)) // so that some are in a shard
		}
	}
	ops := []query.Op{query.Equal, query.NotEqual, query.GreaterThan, query.GreaterThanOrEqual, query.LessThan, query.LessThanOrEqual}
	orders := []query.Order{query.OrderByKey{}, query.OrderByKeyDescending{}, query.OrderByValue{}}
	readers := []ds.Read{d, begin(t, d, true), begin(t, d, false)}
	for range 200 {
		q := query.Query{
			Prefix: []string{"", "", "/1", "2/", "/1/1"}[random.IntN(5)],
			Orders: []query.Order{orders[random.IntN(len(orders))]},
			Offset: random.IntN(2) * random.IntN(300),
			Limit:  random.IntN(2) * random.IntN(600),
		}
		for range random.IntN(3) {
			op := ops[random.IntN(len(ops))]
			q.Filters = append(q.Filters, []query.Filter{
				query.FilterKeyCompare{Op: op, Key: randomKey()},
				query.FilterKeyCompare{Op: op, Key: ""},
				query.FilterKeyPrefix{Prefix: randomKey()[:random.IntN(5)]},
				query.FilterValueCompare{Op: op, Value: []byte{4}},
			}[random.IntN(4)])
		}
		want := run(t, model, q)
		if q.KeysOnly = random.IntN(2) == 0; q.KeysOnly {
			q.ReturnsSizes = true
			for i := range want {
				want[i].Value = nil
			}
		}
		for _, r := range readers {
			require.Equal(t, want, run(t, r, q), "%s", q)
		}
	}
}

func TestPlanPushesDown(t *testing.T) {
	require.Equal(t, plan{span: kv.Between([]byte("/p/m"), []byte("/p0")), reverse: true}, planFor(query.Query{
		Prefix:   "p",
		KeysOnly: true,
		Filters:  []query.Filter{query.FilterKeyCompare{Op: query.GreaterThanOrEqual, Key: "/p/m"}},
		Orders:   []query.Order{query.OrderByKeyDescending{}, query.OrderByValue{}},
	}))
	require.True(t, planFor(query.Query{KeysOnly: true, Filters: []query.Filter{query.FilterValueCompare{}}}).values)
}

func TestQueryPagesOverLargeRecords(t *testing.T) {
	d := open(t, nil)
	fill(t, d, 5, pageBytes/2)
	require.NoError(t, d.Put(t.Context(), ds.NewKey("/k/000002"+strings.Repeat("x", kv.MaxKeySize-9)), make([]byte, pageBytes)))
	require.Len(t, run(t, d, query.Query{}), 6)
	require.Len(t, run(t, d, query.Query{Orders: []query.Order{query.OrderByKeyDescending{}}}), 6)
}

func TestQuerySeesOneMomentAndReleasesIt(t *testing.T) {
	ctx, d := t.Context(), open(t, &kv.Options{NoSync: true})
	fill(t, d, 3*pageRecords, 1)
	seen := 0
	for e, err := range ds.QueryIter(ctx, d, query.Query{}) {
		require.NoError(t, err)
		require.NoError(t, d.Put(ctx, ds.NewKey("/z"+e.Key), nil))
		seen++
	}
	require.Equal(t, 3*pageRecords, seen)

	closed, err := d.Query(ctx, query.Query{})
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	_, err = d.Query(ctx, query.Query{Limit: -1})
	require.ErrorIs(t, err, kv.ErrInvalid)

	short, cancel := context.WithCancel(ctx)
	cut, err := d.Query(short, query.Query{})
	require.NoError(t, err)
	cancel()
	_, err = cut.Rest()
	require.ErrorIs(t, err, context.Canceled)
	require.Zero(t, d.DB().Stats().Snapshots)
}

func TestQueryCutByCloseFails(t *testing.T) {
	d := open(t, nil)
	fill(t, d, 2*pageRecords, 1)
	results, err := d.Query(t.Context(), query.Query{})
	require.NoError(t, err)
	require.NoError(t, d.Close())
	_, err = results.Rest()
	require.ErrorIs(t, err, kv.ErrClosed)
}

func TestBatch(t *testing.T) {
	ctx, d := t.Context(), open(t, nil)
	b, err := d.Batch(ctx)
	require.NoError(t, err)
	value := []byte("1")
	require.NoError(t, b.Put(ctx, keyA, value))
	value[0] = '2'
	require.ErrorIs(t, b.Put(ctx, ds.NewKey(strings.Repeat("k", kv.MaxKeySize)), nil), kv.ErrTooLarge)
	canceled, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, b.Commit(canceled), context.Canceled)
	require.NoError(t, b.Commit(ctx))
	requireValue(t, d, keyA, "1")

	require.NoError(t, d.Delete(ctx, keyA))
	require.NoError(t, b.Commit(ctx))
	requireMissing(t, d, keyA)

	before := d.DB().Stats().Commits
	fill(t, d, partWrites+1, 0)
	require.Equal(t, before+2, d.DB().Stats().Commits)
	require.Len(t, run(t, d, query.Query{KeysOnly: true}), partWrites+1)
}

func TestTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, dir, start := t.Context(), t.TempDir(), time.Now()
		d, err := Open(dir, nil)
		require.NoError(t, err)
		expiresAfter := func(key ds.Key) time.Duration {
			at, err := d.GetExpiration(ctx, key)
			require.NoError(t, err)
			if at.IsZero() {
				return 0
			}
			return at.Sub(start)
		}
		require.NoError(t, d.PutWithTTL(ctx, keyA, []byte("1"), time.Minute))
		require.NoError(t, d.PutWithTTL(ctx, keyB, []byte("2"), time.Minute))
		require.NoError(t, d.Put(ctx, keyB, []byte("2")))
		require.Zero(t, expiresAfter(keyB))
		require.NoError(t, d.SetTTL(ctx, keyB, time.Hour))

		require.NoError(t, d.Close())
		d, err = Open(dir, nil)
		require.NoError(t, err)
		defer d.Close()
		require.Equal(t, time.Minute, expiresAfter(keyA))
		require.Equal(t, time.Hour, expiresAfter(keyB))

		time.Sleep(time.Minute)
		requireMissing(t, d, keyA)
		require.Same(t, ds.ErrNotFound, d.SetTTL(ctx, keyA, time.Hour))
		_, err = d.GetExpiration(ctx, keyA)
		require.Same(t, ds.ErrNotFound, err)
		entries := run(t, d, query.Query{KeysOnly: true, ReturnExpirations: true})
		require.Len(t, entries, 1)
		require.Equal(t, time.Hour, entries[0].Expiration.Sub(start))
		requireValue(t, d, keyB, "2")

		require.NoError(t, d.SetTTL(ctx, keyB, 0))
		requireMissing(t, d, keyB)
	})
}

func TestCollectGarbageFreesExpiredValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, d := t.Context(), open(t, &kv.Options{NoSync: true})
		const values, size = 128, 64 << 10
		for i := range values {
			require.NoError(t, d.PutWithTTL(ctx, keyA.ChildString(fmt.Sprint(i)), make([]byte, size), time.Minute))
		}
		usage := func() uint64 {
			require.NoError(t, d.CollectGarbage(ctx))
			n, err := d.DiskUsage(ctx)
			require.NoError(t, err)
			return n
		}
		require.Greater(t, usage(), uint64(values*size))
		time.Sleep(time.Minute)
		require.Less(t, usage(), uint64(values*size/4))
	})
}

func TestCheckFindsDamage(t *testing.T) {
	ctx := t.Context()
	d, err := Open(t.TempDir(), nil)
	require.NoError(t, err)
	defer d.Close()
	require.NoError(t, d.Put(ctx, keyA, []byte("precious")))
	require.NoError(t, d.Check(ctx))
	path := d.DB().Stats().Shards[0].Path
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("P"), int64(strings.Index(string(data), "precious")))
	require.NoError(t, err)
	require.ErrorIs(t, d.Check(ctx), kv.ErrCorrupt)
	_, err = d.Has(ctx, keyA)
	require.ErrorIs(t, err, kv.ErrCorrupt)
	_, err = d.Query(ctx, query.Query{})
	require.ErrorIs(t, err, kv.ErrCorrupt)
}
