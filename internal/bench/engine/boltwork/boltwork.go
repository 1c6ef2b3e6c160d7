// Package boltwork drives Boltwork through its public API, with default options.
package boltwork

import (
	"context"
	"errors"
	"iter"

	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/fault"
	"github.com/boltwork/boltwork/kv"
)

// Engine is the subject of every comparison.
var Engine = engine.Engine{Name: "boltwork", Role: engine.Subject, LoadsUnsorted: true, Open: open}

type store struct {
	db      *kv.DB
	txOpts  []kv.TxOption
	restore func()
	reuse   bool
}

func open(cfg engine.Config) (engine.Store, error) {
	s := &store{txOpts: []kv.TxOption{kv.Label(cfg.Label)}, restore: func() {}, reuse: cfg.ReuseValues}
	if cfg.SyncDelay > 0 {
		s.restore = fault.Slow(cfg.Dir, cfg.SyncDelay)
	}
	var err error
	s.db, err = kv.Open(cfg.Dir, &kv.Options{MemoryBudget: cfg.MemoryBudget, ShardSize: cfg.ShardSize, Tracer: cfg.Tracer})
	if err != nil {
		s.restore()
		return nil, err
	}
	return s, nil
}

func (s *store) Close() error {
	defer s.restore()
	return s.db.Close()
}

func (s *store) Progress() (shards, checkpoints int) {
	stats := s.db.Stats()
	return len(stats.Shards), int(stats.Checkpoints)
}

func (s *store) Load(ctx context.Context, records iter.Seq2[[]byte, []byte]) error {
	return s.db.Load(ctx, func(yield func(kv.Record, error) bool) {
		for key, value := range records {
			if !yield(kv.Record{Key: key, Value: value}, nil) {
				return
			}
		}
	})
}

func (s *store) Client() engine.Client { return &client{store: s} }

type client struct {
	*store
	tx    txn
	value []byte
	_     cpu.CacheLinePad
}

func found(value []byte, err error) ([]byte, error) {
	if err != nil && errors.Is(err, kv.ErrNotFound) {
		return nil, engine.ErrNotFound
	}
	return value, err
}

func (c *client) Get(key []byte) (_ []byte, err error) {
	if !c.reuse {
		return found(c.db.Get(context.Background(), key))
	}
	c.value, err = c.db.AppendValue(context.Background(), c.value[:0], key)
	return found(c.value, err)
}

func (c *client) Put(key, value []byte) error { return c.db.Put(context.Background(), key, value) }

func (c *client) Scan(r kv.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	return c.db.View(context.Background(), func(s *kv.Snapshot) error {
		return each(s.Scan(r, c.tx.scanOptions(opts)...), visit)
	})
}

func (c *client) Update(_ []uint64, fn func(engine.Tx) error) error {
	return c.db.Update(context.Background(), func(tx *kv.Tx) error {
		c.tx.tx = tx
		return fn(&c.tx)
	}, c.txOpts...)
}

type txn struct {
	tx   *kv.Tx
	opts [5]kv.ScanOption
}

func (t *txn) Get(key []byte) ([]byte, error) { return found(t.tx.Get(key)) }

func (t *txn) Put(key, value []byte) error { return t.tx.Put(key, value) }

func (t *txn) Delete(key []byte) error { return t.tx.Delete(key) }

func (t *txn) Scan(r kv.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	if err := each(t.tx.Scan(r, t.scanOptions(opts)...), visit); err != nil {
		return err
	}
	return t.tx.Err()
}

func (t *txn) scanOptions(opts engine.ScanOptions) []kv.ScanOption {
	all := t.opts[:0]
	if opts.Limit > 0 {
		all = append(all, kv.Limit(opts.Limit))
	}
	if opts.Reverse {
		all = append(all, kv.Reverse)
	}
	if opts.NoCopy {
		all = append(all, kv.NoCopy)
	}
	if opts.Claim {
		all = append(all, kv.ForUpdate, kv.SkipLocked)
	}
	return all
}

func each(records iter.Seq2[[]byte, []byte], visit engine.Visitor) error {
	for key, value := range records {
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}
