package kvds

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func begin(t *testing.T, d *Datastore, readOnly bool) ds.Txn {
	t.Helper()
	txn, err := d.NewTransaction(t.Context(), readOnly)
	require.NoError(t, err)
	t.Cleanup(func() { txn.Discard(t.Context()) })
	return txn
}

func TestTxnIsAtomicAndIsolated(t *testing.T) {
	ctx, d := t.Context(), open(t, nil)
	require.NoError(t, d.Put(ctx, keyA, []byte("1")))
	reader, writer := begin(t, d, true), begin(t, d, false)
	require.NoError(t, writer.Delete(ctx, keyA))
	require.NoError(t, writer.Put(ctx, keyB, []byte("2")))
	requireMissing(t, writer, keyA)
	require.Equal(t, []query.Entry{{Key: "/b", Value: []byte("2"), Size: 1}}, run(t, writer, query.Query{}))
	requireMissing(t, d, keyB)

	require.NoError(t, writer.Commit(ctx))
	writer.Discard(ctx)
	requireMissing(t, d, keyA)
	requireValue(t, d, keyB, "2")
	require.ErrorIs(t, writer.Put(ctx, keyA, nil), kv.ErrTxDone)

	require.Equal(t, []query.Entry{{Key: "/a", Size: -1}}, run(t, reader, query.Query{KeysOnly: true}))
	requireValue(t, reader, keyA, "1")
	require.ErrorIs(t, reader.Put(ctx, keyA, nil), kv.ErrReadOnly)
	require.NoError(t, reader.Commit(ctx))
	require.Zero(t, d.DB().Stats().Snapshots)
}

func TestTxnThatIsNotCommittedLeavesNothing(t *testing.T) {
	ctx, d := t.Context(), open(t, nil)
	txn := begin(t, d, false)
	require.NoError(t, txn.Put(ctx, keyA, nil))
	txn.Discard(ctx)
	require.ErrorIs(t, txn.Commit(ctx), kv.ErrTxDone)

	txn = begin(t, d, false)
	require.NoError(t, txn.Put(ctx, keyA, nil))
	canceled, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, txn.Commit(canceled), context.Canceled)
	requireMissing(t, d, keyA)
	require.Zero(t, d.DB().Stats().Transactions)
}

func TestTxnOutlivesTheContextThatBeganIt(t *testing.T) {
	d := open(t, nil)
	ctx, cancel := context.WithCancel(t.Context())
	txn, err := d.NewTransaction(ctx, false)
	require.NoError(t, err)
	require.NoError(t, txn.Put(ctx, keyA, []byte("1")))
	cancel()
	require.NoError(t, txn.Commit(t.Context()))
	requireValue(t, d, keyA, "1")
}

func TestTxnQueryLocksWhatItRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, d := t.Context(), open(t, nil)
		fill(t, d, 10, 1)
		require.Len(t, run(t, begin(t, d, false), query.Query{Prefix: "/k", Limit: 2}), 2)

		other := begin(t, d, false)
		require.NoError(t, other.Put(ctx, ds.NewKey("/k/000002"), nil), "past the limit")
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		require.ErrorIs(t, other.Put(short, ds.NewKey("/k/000000x"), nil), context.DeadlineExceeded, "in a gap")
		require.Error(t, other.Commit(ctx))
	})
}

func TestTxnTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, d := t.Context(), open(t, nil)
		txn := begin(t, d, false)
		ttl := txn.(ds.TTL)
		time.Sleep(time.Hour)
		require.NoError(t, ttl.PutWithTTL(ctx, keyA, []byte("1"), time.Second))
		require.NoError(t, ttl.SetTTL(ctx, keyA, time.Minute))
		at, err := ttl.GetExpiration(ctx, keyA)
		require.NoError(t, err)
		require.Equal(t, time.Minute, time.Until(at))
		require.NoError(t, ttl.PutWithTTL(ctx, keyB, nil, 0))
		requireMissing(t, txn, keyB)
		require.NoError(t, txn.Commit(ctx))

		requireValue(t, d, keyA, "1")
		time.Sleep(time.Minute)
		requireMissing(t, d, keyA)
	})
}

func TestTxnLosesNoUpdate(t *testing.T) {
	ctx, d := t.Context(), open(t, nil)
	require.NoError(t, d.Put(ctx, keyA, nil))
	grow := func() error {
		txn, err := d.NewTransaction(ctx, false)
		if err != nil {
			return err
		}
		defer txn.Discard(ctx)
		size, err := txn.GetSize(ctx, keyA)
		if err != nil {
			return err
		}
		return errors.Join(txn.Put(ctx, keyA, make([]byte, size+1)), txn.Commit(ctx))
	}
	const clients, each = 8, 25
	var wg sync.WaitGroup
	for range clients {
		wg.Go(func() {
			for done := 0; done < each; {
				if err := grow(); !errors.Is(err, kv.ErrDeadlock) {
					assert.NoError(t, err)
					done++
				}
			}
		})
	}
	wg.Wait()
	requireValue(t, d, keyA, string(make([]byte, clients*each)))
}
