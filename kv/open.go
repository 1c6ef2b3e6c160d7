package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/rangelock"
	"github.com/boltwork/boltwork/stripe"
	"github.com/boltwork/boltwork/wal"
)

// Open opens the store in dir, recovering it if it was not closed. It creates
// one if dir is missing or empty. opts may be nil.
func Open(dir string, opts *Options) (*DB, error) {
	o, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	if dir == "" {
		return nil, fmt.Errorf("%w: the directory's name is empty", ErrInvalid)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	db := &DB{dir: dir, opts: o, tracer: o.Tracer, upkeep: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
	db.closing, db.cancel = context.WithCancel(context.Background())
	db.closeOnce = sync.OnceValue(db.close)
	db.lanes.init()
	onFailure := func(err error) { _ = db.stop(err) }
	db.store, err = stripe.Open(dir, stripe.Options{ReadOnly: o.ReadOnly, ShardSize: o.ShardSize, Tracer: o.Tracer, OnFailure: onFailure})
	if err != nil {
		return nil, err
	}
	table, err := db.recover()
	if err != nil {
		return nil, errors.Join(err, db.store.Close())
	}

	db.locks = rangelock.New(rangelock.Options{Timeout: o.LockTimeout, CacheBytes: o.lockCacheSize(), Tracer: o.Tracer})
	db.tracer.Opened(db.last.Load(), o.NoSync)
	db.installLocked(&version{layout: db.store.Layout(), active: table})
	db.throttle.init(o.memtablesSize(), db.current.Load())
	db.locks.SetBounds(db.current.Load().layout.Bounds())
	if !o.ReadOnly {
		db.background.Go(db.keepHouse)
	}
	return db, nil
}

// recover replays the log into a memtable and, unless the store is read-only,
// makes the log ready for more.
func (db *DB) recover() (*memtable.Table, error) {
	mark, table := db.store.Mark(), memtable.New(0)
	from := db.logStart()
	db.reserved = make(map[string]uint64)
	maps.Copy(db.reserved, mark.Sequences)
	replay := func(seq uint64, record []byte) error {
		if err := batch.Validate(record); err != nil {
			return err
		}
		db.applyLocked(table, seq, record)
		return nil
	}
	if db.opts.ReadOnly {
		last, err := wal.Replay(db.dir, from, replay)
		db.last.Store(last)
		return table, cmp.Or(err, db.checkLogReaches(last))
	}

	// A checkpoint frees only whole segments, so they are smaller than a memtable.
	opts := wal.Options{NoSync: db.opts.NoSync, SegmentSize: max(db.opts.MemoryBudget/4, 1), Tracer: db.tracer}
	opts.Verify = func(last uint64) error {
		if err := db.checkLogReaches(last); err != nil {
			return err
		}
		return db.sweep()
	}
	var err error
	if db.log, err = wal.Open(db.dir, from, opts, replay); err != nil {
		return nil, err
	}
	db.last.Store(db.log.Published())
	// From here on, a missing log is damage.
	mark.LogClosed = false
	if err := db.store.SetMark(mark); err != nil {
		_, _ = db.log.Close()
		return nil, err
	}
	if !from.Closed {
		db.opts.Logger.Info("recovered", "dir", db.dir, "commits", db.last.Load()-mark.Seq)
	}
	return table, nil
}

// logStart returns where the manifest says that replay begins.
func (db *DB) logStart() wal.Position { return positionOf(db.store.ID(), db.store.Mark()) }

// checkLogReaches finds a log or a manifest that is older than a shard.
func (db *DB) checkLogReaches(last uint64) error {
	layout := db.store.Layout()
	defer layout.Release()
	for _, s := range layout.Shards() {
		if s.Applied > last {
			return &CorruptError{Path: s.Path, Range: &s.Range, Reason: fmt.Sprintf(
				"it holds commit %d, but the manifest and the log end at %d: one of them is stale or damaged", s.Applied, last)}
		}
	}
	return nil
}

// sweep removes what an interrupted rewrite or load has left.
func (db *DB) sweep() error {
	entries, err := os.ReadDir(db.dir)
	for _, e := range entries {
		if scratch, _ := filepath.Match(loadScratch, e.Name()); scratch {
			_ = os.Remove(filepath.Join(db.dir, e.Name())) // it only takes space
		}
	}
	if err != nil {
		return err
	}
	return db.store.Sweep()
}

// Close finishes the commits that are in the log, moves them into the shards
// and releases the directory. Waiting calls, open transactions, snapshots and
// watchers fail with [ErrClosed]; Close does not wait for their owners.
//
// If writes had stopped, Close returns why, and the next Open recovers from the
// log. Further calls of Close return what the first did.
func (db *DB) Close() error {
	if db == nil || db.closeOnce == nil { // as after a failed Open
		return ErrClosed
	}
	return db.closeOnce()
}

func (db *DB) close() error {
	db.mu.Lock()
	db.closed.Store(true)
	db.endWatchersLocked(ErrClosed)
	db.mu.Unlock()
	db.cancel()
	db.locks.Close()
	db.background.Wait()
	db.upkeep <- struct{}{} // for good

	var err error
	if db.log != nil {
		err = db.closeLog()
	}
	db.mu.Lock()
	db.installLocked(nil)
	db.mu.Unlock()
	db.lanes.closeSnapshots()
	db.versions.Wait()
	return errors.Join(err, db.store.Close())
}

// closeLog leaves a store that has no log to replay.
func (db *DB) closeLog() error {
	var err error
	if db.stopped() == nil && db.unflushed() {
		err = db.checkpoint()
	}
	end, closeErr := db.log.Close()
	if err := cmp.Or(err, db.stopped(), closeErr); err != nil {
		return err
	}
	if err := db.store.SetMark(db.markAt(end)); err != nil {
		return err
	}
	return db.log.Trim(end)
}
