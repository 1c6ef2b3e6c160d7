package main

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"github.com/dgraph-io/badger/v4"
	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

type badgerStore struct{ db *badger.DB }

func openBadger(cfg engine.Config) (engine.Store, error) {
	db, err := badger.Open(badger.DefaultOptions(cfg.Dir).WithSyncWrites(true).WithLogger(nil).WithMetricsEnabled(false))
	return badgerStore{db}, err
}

func (s badgerStore) Close() error { return s.db.Close() }

func (s badgerStore) Client() engine.Client { return &badgerClient{db: s.db} }

func (s badgerStore) Load(ctx context.Context, records iter.Seq2[[]byte, []byte]) error {
	return engine.InBatches(ctx, records, func(batch iter.Seq2[[]byte, []byte]) error {
		w := s.db.NewWriteBatch()
		defer w.Cancel()
		for key, value := range batch {
			if err := w.Set(key, value); err != nil {
				return err
			}
		}
		return w.Flush()
	})
}

type badgerClient struct {
	db *badger.DB
	tx badgerTx
	_  cpu.CacheLinePad
}

func (c *badgerClient) Get(key []byte) ([]byte, error) {
	c.tx.Txn = c.db.NewTransaction(false)
	defer c.tx.Discard()
	return c.tx.Get(key)
}

func (c *badgerClient) Scan(r keys.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	c.tx.Txn = c.db.NewTransaction(false)
	defer c.tx.Discard()
	return c.tx.Scan(r, opts, visit)
}

func (c *badgerClient) Put(key, value []byte) error {
	return c.db.Update(func(txn *badger.Txn) error { return txn.Set(key, value) })
}

func (c *badgerClient) Update(_ []uint64, fn func(engine.Tx) error) error {
	for {
		err := c.db.Update(func(txn *badger.Txn) error {
			c.tx.Txn = txn
			return fn(&c.tx)
		})
		if !errors.Is(err, badger.ErrConflict) {
			return err
		}
	}
}

type badgerTx struct {
	*badger.Txn
	value []byte
}

func (t *badgerTx) Put(key, value []byte) error { return t.Set(key, value) }

func (t *badgerTx) Get(key []byte) ([]byte, error) {
	item, err := t.Txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, engine.ErrNotFound
	}
	if err == nil {
		t.value, err = item.ValueCopy(t.value)
	}
	return t.value, err
}

// Scan does not prefetch values, which would start a goroutine for each.
func (t *badgerTx) Scan(r keys.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	it := t.NewIterator(badger.IteratorOptions{Reverse: opts.Reverse})
	defer it.Close()
	if !opts.Reverse {
		it.Seek(r.Start)
	} else if it.Seek(r.End); it.Valid() && bytes.Equal(it.Item().Key(), r.End) {
		it.Next()
	}
	for n := 1; it.Valid(); it.Next() {
		item := it.Item()
		if opts.Reverse && bytes.Compare(item.Key(), r.Start) < 0 || !opts.Reverse && !keys.Below(item.Key(), r.End) {
			break
		}
		if err := item.Value(func(value []byte) error { return visit(item.Key(), value) }); err != nil || n == opts.Limit {
			return err
		}
		n++
	}
	return nil
}
