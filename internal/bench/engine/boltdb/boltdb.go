// Package boltdb drives a plain bbolt database as a peer.
package boltdb

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"math/bits"
	"path/filepath"
	"runtime"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

const modeBatch = "Batch"

// Engine is bbolt with the hashmap freelist and a large mapping.
var Engine = engine.Engine{
	Name:  "bbolt",
	Role:  engine.TxPeer,
	Modes: []string{"Update", modeBatch},
	Open:  open,
}

var bucketName = []byte("b")

// errUnchanged rolls back a transaction that wrote nothing, which saves two syncs.
var errUnchanged = errors.New("nothing to commit")

type store struct {
	db    *bolt.DB
	batch bool
	fill  float64
}

func open(cfg engine.Config) (engine.Store, error) {
	opts := &bolt.Options{FreelistType: bolt.FreelistMapType, NoFreelistSync: cfg.Writers > 0, NoStatistics: true}
	// Windows grows the file to the size of its mapping.
	if bits.UintSize == 64 && runtime.GOOS != "windows" {
		opts.InitialMmapSize = 1 << (bits.UintSize/2 + 4)
	}
	db, err := bolt.Open(filepath.Join(cfg.Dir, "bolt.db"), 0o600, opts)
	if err != nil {
		return nil, err
	}
	db.MaxBatchSize, db.MaxBatchDelay = cfg.Writers, time.Millisecond
	s := &store{db: db, batch: cfg.Mode == modeBatch, fill: bolt.DefaultFillPercent}
	if cfg.Ascending {
		s.fill = 0.9
	}
	err = db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists(bucketName)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *store) Close() error { return s.db.Close() }

func (s *store) Client() engine.Client { return &client{store: s} }

func (s *store) Load(ctx context.Context, records iter.Seq2[[]byte, []byte]) error {
	return engine.LoadByUpdates(ctx, s.Client(), records)
}

type client struct {
	*store
	tx txn
	_  cpu.CacheLinePad
}

func (c *client) Get(key []byte) ([]byte, error) {
	tx, err := c.db.Begin(false)
	if err != nil {
		return nil, err
	}
	c.tx.bucket = tx.Bucket(bucketName)
	value, err := c.tx.Get(key)
	c.tx.value = append(c.tx.value[:0], value...)
	return c.tx.value, errors.Join(err, tx.Rollback())
}

func (c *client) Scan(r keys.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	tx, err := c.db.Begin(false)
	if err != nil {
		return err
	}
	c.tx.bucket = tx.Bucket(bucketName)
	return errors.Join(c.tx.Scan(r, opts, visit), tx.Rollback())
}

func (c *client) Put(key, value []byte) error {
	return c.Update(nil, func(tx engine.Tx) error { return tx.Put(key, value) })
}

func (c *client) Update(_ []uint64, fn func(engine.Tx) error) error {
	run := func(tx *bolt.Tx) error {
		c.tx.bucket, c.tx.wrote = tx.Bucket(bucketName), false
		c.tx.bucket.FillPercent = c.fill
		if err := fn(&c.tx); err != nil || c.tx.wrote || c.batch {
			return err
		}
		return errUnchanged
	}
	if c.batch {
		return c.db.Batch(run)
	}
	if err := c.db.Update(run); !errors.Is(err, errUnchanged) {
		return err
	}
	return nil
}

type txn struct {
	bucket *bolt.Bucket
	wrote  bool
	value  []byte // outlives the read transaction that it was copied from
}

func (t *txn) Get(key []byte) ([]byte, error) {
	value := t.bucket.Get(key)
	if value == nil {
		return nil, engine.ErrNotFound
	}
	return value, nil
}

func (t *txn) Put(key, value []byte) error {
	t.wrote = true
	return t.bucket.Put(key, value)
}

func (t *txn) Delete(key []byte) error {
	t.wrote = true
	return t.bucket.Delete(key)
}

func (t *txn) Scan(r keys.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	c := t.bucket.Cursor()
	if opts.Reverse {
		return scanReverse(c, r, opts.Limit, visit)
	}
	n := 0
	for k, v := c.Seek(r.Start); k != nil && keys.Below(k, r.End); k, v = c.Next() {
		n++
		if err := visit(k, v); err != nil || n == opts.Limit {
			return err
		}
	}
	return nil
}

func scanReverse(c *bolt.Cursor, r keys.Range, limit int, visit engine.Visitor) error {
	var k, v []byte
	if r.End != nil {
		k, _ = c.Seek(r.End)
	}
	if k == nil {
		k, v = c.Last()
	} else {
		k, v = c.Prev()
	}
	for n := 1; k != nil && (r.Start == nil || bytes.Compare(k, r.Start) >= 0); k, v = c.Prev() {
		if err := visit(k, v); err != nil || n == limit {
			return err
		}
		n++
	}
	return nil
}
