package kv

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"time"

	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/stripe"
	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/wal"
)

// Everything in this file runs with DB.upkeep held, and takes no range lock.

// unflushed reports whether the log has commits that the shards lack.
func (db *DB) unflushed() bool { return db.last.Load() > db.store.Mark().Seq }

// checkpoint moves every commit so far into the shards, and trims the log. A
// failure stops writes; reads go on from the frozen memtable.
func (db *DB) checkpoint() error {
	if err := db.stopped(); err != nil {
		return err
	}
	began := time.Now()
	frozen, seq := db.freeze()
	size := frozen.Size() // a later use would keep it alive while the next one fills
	db.tracer.Emit(trace.Event{Kind: trace.CheckpointBegin, Seq: seq})
	// Only durable commits may reach a shard.
	err := db.log.Sync()
	rest := db.log.After(seq)
	if err == nil {
		_, err = db.writeShards(context.Background(), stripe.Batch{Changes: tableChanges{frozen}, Mark: db.markAt(rest)})
	}
	if err == nil {
		err = db.log.Trim(rest)
	}
	if err != nil {
		return db.stop(fmt.Errorf("checkpoint: %w", err))
	}
	db.tracer.Emit(trace.Event{Kind: trace.CheckpointEnd, Seq: seq})
	db.counters.checkpoints.Add(1)
	db.opts.Logger.Debug("checkpoint", "commit", seq, "bytes", size, "took", time.Since(began))
	return nil
}

// freeze starts a new memtable, and returns the old one with its last commit.
func (db *DB) freeze() (*memtable.Table, uint64) {
	layout := db.store.Layout()
	db.mu.Lock()
	defer db.mu.Unlock()
	old := db.current.Load()
	v := &version{active: memtable.New(old.active.KeyCount()), frozen: old.active, layout: layout}
	for i := range v.holes {
		v.holes[i].inherit(&old.holes[i])
	}
	db.installLocked(v)
	db.throttle.begin(v)
	return v.frozen, db.last.Load()
}

// markAt returns the manifest's record of a place in the log. It may have
// ceilings from later commits, which only wastes ids.
func (db *DB) markAt(p wal.Position) stripe.Mark {
	db.mu.Lock()
	defer db.mu.Unlock()
	return stripe.Mark{Seq: p.Seq, LogSegment: p.Segment, LogClosed: p.Closed, Sequences: maps.Clone(db.reserved)}
}

// writeShards applies b, which holds the frozen memtable if there is one, and
// publishes the result. It paces writers meanwhile.
func (db *DB) writeShards(ctx context.Context, b stripe.Batch) (stripe.Report, error) {
	db.mu.Lock()
	if v := db.current.Load(); v.frozen == nil {
		db.throttle.begin(v)
	}
	db.mu.Unlock()
	// Holding the old shards means that, unless a reader has them too, their
	// files are gone by the time this returns.
	defer db.store.Layout().Release()
	b.Now = db.lanes.horizon()
	b.Workers, b.Memory = db.workers(), db.opts.MemoryBudget/4
	b.Progress = func(done float64) {
		db.mu.Lock()
		db.throttle.progress(done)
		db.mu.Unlock()
	}
	report, err := db.store.Apply(ctx, b)

	db.mu.Lock()
	if err == nil {
		db.installLocked(&version{active: db.current.Load().active, layout: db.store.Layout()})
	}
	db.throttle.end(db.current.Load())
	db.mu.Unlock()
	db.locks.SetBounds(db.current.Load().layout.Bounds())
	db.counters.addReport(report)
	return report, err
}

// workers returns how many shards to write at once. Each takes a few MiB.
func (db *DB) workers() int {
	return int(min(int64(runtime.GOMAXPROCS(0)), 1+db.opts.MemoryBudget>>24, 8))
}

// tableChanges presents a frozen memtable to the shards.
type tableChanges struct{ table *memtable.Table }

func (c tableChanges) Cleared(r Range) []Range { return c.table.DeletedRanges(r) }

func (c tableChanges) Measure(r Range) (changed bool, weight int64, err error) {
	err = c.Each(r, func(change *stripe.Change) error {
		if changed = true; !change.Delete {
			weight += int64(len(change.Key)+len(change.Value)) + stripe.RecordOverhead
		}
		return nil
	})
	return changed, weight, err
}

func (c tableChanges) Each(r Range, visit func(*stripe.Change) error) error {
	var cursor memtable.Cursor
	var change stripe.Change
	cursor.Open(c.table, memtable.Latest, false)
	for ok := cursor.Seek(r); ok; ok = cursor.Next() {
		change.Key, change.Value, change.Expiry, change.Delete = cursor.Key, cursor.Value, cursor.Expiry, cursor.Deleted
		if err := visit(&change); err != nil {
			return err
		}
	}
	return nil
}
