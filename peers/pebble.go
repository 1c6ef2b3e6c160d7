package main

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

const stripeBits = 14

// A pebbleStore builds transactions as Pebble's users must: striped mutexes,
// taken in order and held through the sync.
type pebbleStore struct {
	db      *pebble.DB
	stripes [1 << stripeBits]sync.Mutex
}

// quietLogger drops Pebble's notes on its progress, and keeps its errors.
type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func openPebble(cfg engine.Config) (engine.Store, error) {
	opts := &pebble.Options{
		CacheSize:          1 << 30,
		MemTableSize:       64 << 20,
		FormatMajorVersion: pebble.FormatNewest,
		Logger:             quietLogger{pebble.DefaultLogger},
	}
	for i := range opts.Levels {
		opts.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	db, err := pebble.Open(cfg.Dir, opts)
	return &pebbleStore{db: db}, err
}

func (s *pebbleStore) Close() error {
	defer releaseCMemory()
	return s.db.Close()
}

func (s *pebbleStore) Client() engine.Client { return &pebbleClient{store: s} }

// Load leaves the tree compacted, which is its best state for reading.
func (s *pebbleStore) Load(ctx context.Context, records iter.Seq2[[]byte, []byte]) error {
	err := engine.InBatches(ctx, records, func(batch iter.Seq2[[]byte, []byte]) error {
		b := s.db.NewBatch()
		for key, value := range batch {
			if err := b.Set(key, value, nil); err != nil {
				return err
			}
		}
		return errors.Join(b.Commit(pebble.NoSync), b.Close())
	})
	if err != nil {
		return err
	}
	if err := s.db.Flush(); err != nil {
		return err
	}
	return s.db.Compact(ctx, nil, []byte{0xff}, true)
}

type pebbleClient struct {
	store   *pebbleStore
	value   []byte
	stripes []uint64
	_       cpu.CacheLinePad
}

func (c *pebbleClient) Get(key []byte) ([]byte, error) {
	value, closer, err := c.store.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, engine.ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	c.value = append(c.value[:0], value...)
	return c.value, closer.Close()
}

func (c *pebbleClient) Scan(r keys.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	it, err := c.store.db.NewIter(&pebble.IterOptions{LowerBound: r.Start, UpperBound: r.End})
	if err != nil {
		return err
	}
	first, next := (*pebble.Iterator).First, (*pebble.Iterator).Next
	if opts.Reverse {
		first, next = (*pebble.Iterator).Last, (*pebble.Iterator).Prev
	}
	for n, ok := 1, first(it); ok; n, ok = n+1, next(it) {
		var value []byte
		if value, err = it.ValueAndErr(); err == nil {
			err = visit(it.Key(), value)
		}
		if err != nil || n == opts.Limit {
			break
		}
	}
	return errors.Join(err, it.Close())
}

// Put takes no mutex: no workload mixes it with transactions on the same key.
func (c *pebbleClient) Put(key, value []byte) error { return c.store.db.Set(key, value, pebble.Sync) }

func (c *pebbleClient) Update(guards []uint64, fn func(engine.Tx) error) error {
	c.stripes = c.stripes[:0]
	for _, guard := range guards {
		c.stripes = append(c.stripes, guard*0x9e3779b97f4a7c15>>(64-stripeBits))
	}
	slices.Sort(c.stripes)
	c.stripes = slices.Compact(c.stripes)
	for _, i := range c.stripes {
		c.store.stripes[i].Lock()
	}
	defer c.unlock()
	batch := c.store.db.NewBatch()
	err := fn(&pebbleTx{c, batch})
	if err == nil && !batch.Empty() {
		err = batch.Commit(pebble.Sync)
	}
	return errors.Join(err, batch.Close())
}

func (c *pebbleClient) unlock() {
	for _, i := range c.stripes {
		c.store.stripes[i].Unlock()
	}
}

type pebbleTx struct {
	engine.Reader
	batch *pebble.Batch
}

func (t *pebbleTx) Put(key, value []byte) error { return t.batch.Set(key, value, nil) }

func (t *pebbleTx) Delete(key []byte) error { return t.batch.Delete(key, nil) }
