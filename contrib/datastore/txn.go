package kvds

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/boltwork/boltwork/kv"
)

// NewTransaction starts a transaction, which also implements [ds.TTL]. It lasts
// until Commit or Discard, whatever becomes of ctx. Each call is governed by its
// own context; one that ends during a read-write call spoils the transaction.
//
// After an error from Commit nothing is committed, unless it is
// [kv.ErrCommitUnknown].
func (d *Datastore) NewTransaction(ctx context.Context, readOnly bool) (ds.Txn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if readOnly {
		s, err := d.db.Snapshot()
		if err != nil {
			return nil, err
		}
		return &txn{snapshot: s, reader: s, cancel: func() {}}, nil
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	tx, err := d.db.Begin(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	return &txn{tx: tx, reader: tx, cancel: cancel}, nil
}

// A txn has either a snapshot or a tx, and reader is that one.
type txn struct {
	snapshot *kv.Snapshot
	reader   reader
	cancel   context.CancelFunc // ends tx's context, and so any wait for a lock

	mu sync.Mutex // held during each call, since a kv.Tx serves one goroutine
	tx *kv.Tx
}

var _ ds.TTL = (*txn)(nil)

// call runs fn, and breaks off its waits if ctx ends.
func (t *txn) call(ctx context.Context, fn func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, t.cancel)()
	t.mu.Lock()
	defer t.mu.Unlock()
	err := fn()
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return ctx.Err() // which tells a deadline from a cancellation
	}
	return translate(err)
}

func (t *txn) write(ctx context.Context, fn func() error) error {
	if t.tx == nil {
		return fmt.Errorf("transaction is %w", kv.ErrReadOnly)
	}
	return t.call(ctx, fn)
}

func (t *txn) record(ctx context.Context, key ds.Key) (r kv.Record, err error) {
	err = t.call(ctx, func() error {
		r, err = t.reader.Record(key.Bytes())
		return err
	})
	return r, err
}

func (t *txn) Get(ctx context.Context, key ds.Key) ([]byte, error) {
	r, err := t.record(ctx, key)
	return r.Value, err
}

func (t *txn) GetExpiration(ctx context.Context, key ds.Key) (time.Time, error) {
	r, err := t.record(ctx, key)
	return r.Expires, err
}

func (t *txn) Has(ctx context.Context, key ds.Key) (bool, error) {
	return ds.GetBackedHas(ctx, t, key)
}

func (t *txn) GetSize(ctx context.Context, key ds.Key) (int, error) {
	return ds.GetBackedSize(ctx, t, key)
}

// Query reads a read-write transaction's results at once. Results.Next reads on
// another goroutine, which would otherwise race with the caller's next write.
func (t *txn) Query(ctx context.Context, q query.Query) (query.Results, error) {
	if t.tx == nil {
		return stream(ctx, t.snapshot, q, nil)
	}
	var entries []query.Entry
	err := t.call(ctx, func() error {
		s, err := newSearch(t.tx, q)
		if err == nil {
			entries, err = s.all(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return query.ResultsWithEntries(q, entries), nil
}

func (t *txn) Put(ctx context.Context, key ds.Key, value []byte) error {
	return t.write(ctx, func() error { return t.tx.Put(key.Bytes(), value) })
}

func (t *txn) PutWithTTL(ctx context.Context, key ds.Key, value []byte, ttl time.Duration) error {
	return t.write(ctx, func() error { return t.tx.Put(key.Bytes(), value, expiresIn(ttl)) })
}

func (t *txn) SetTTL(ctx context.Context, key ds.Key, ttl time.Duration) error {
	return t.write(ctx, func() error { return setTTL(t.tx, key, ttl) })
}

func (t *txn) Delete(ctx context.Context, key ds.Key) error {
	return t.write(ctx, func() error { return t.tx.Delete(key.Bytes()) })
}

func (t *txn) Commit(ctx context.Context) error {
	defer t.Discard(ctx)
	if t.tx == nil {
		return t.call(ctx, t.snapshot.Err)
	}
	return t.call(ctx, t.tx.Commit)
}

func (t *txn) Discard(context.Context) {
	t.cancel()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tx == nil {
		_ = t.snapshot.Close()
	} else {
		_ = t.tx.Rollback()
	}
}
