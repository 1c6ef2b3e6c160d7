package kv

import (
	"context"
	"errors"
	"fmt"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/wal"
)

// A commit takes three steps:
//
//  1. submit gives it a sequence number, and puts it in the memtable and the
//     log's buffer. Transactions can now read it; snapshots cannot.
//  2. Its transaction releases its locks.
//  3. await returns once the log has synced it, with the rest of its group.
//     That publishes it.
//
// Releasing before the sync is what lets many commits to one key share a sync.
// It is safe because the log is one sequence: whoever read this commit awaits
// it too, or a later one, before telling anybody anything.

// submit logs a batch for the transaction owner, which is 0 if no key is written.
// After an error nothing is committed.
func (db *DB) submit(ctx context.Context, owner uint64, writes []byte) (uint64, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := db.admitLocked(ctx); err != nil {
		return 0, err
	}
	v, seq := db.current.Load(), db.last.Load()+1
	tracing := owner != 0 && db.tracer.On()
	if tracing {
		db.tracer.Emit(trace.Event{Kind: trace.IOBegin, Owner: owner})
	}
	// The memtable comes first, since the log may publish what it has at any moment.
	db.applyLocked(v.active, seq, writes)
	for i := range v.holes {
		v.holes[i].fill(writes)
	}
	if tracing {
		db.traceWrites(owner, seq, writes)
	}
	if _, err := db.log.Append(writes); err != nil {
		return 0, db.stop(err)
	}
	db.last.Store(seq)
	if len(db.watchers) > 0 {
		db.notifyLocked(seq, writes)
	}
	if v.active.NeedsSort() {
		db.background.Go(v.active.Sort)
	}
	if db.dueLocked() {
		db.requestCheckpoint()
	}
	return seq, nil
}

// applyLocked performs a batch, for a commit or for recovery.
func (db *DB) applyLocked(table *memtable.Table, seq uint64, writes batch.Reader) {
	var op batch.Op
	for writes.Next(&op) {
		switch op.Kind {
		case batch.Reserve:
			db.reserved[string(op.Key)] = max(db.reserved[string(op.Key)], uint64(op.Number))
		case batch.Loaded: // the shards have it
		default:
			table.Apply(seq, &op)
		}
	}
}

func (db *DB) traceWrites(owner, seq uint64, writes batch.Reader) {
	var op batch.Op
	for writes.Next(&op) {
		e := trace.Event{Kind: trace.IOEnd, Owner: owner, Mode: trace.EX, Seq: seq, Start: op.Key, Flags: trace.Single}
		if !op.IsPoint() {
			e.End, e.Flags = op.Range().End, 0
		} else if op.Kind == batch.Put {
			e.Flags |= trace.Stored
		}
		db.tracer.Emit(e)
	}
}

// await returns once the caller's own commit seq is published.
func (db *DB) await(seq uint64) error {
	if err := db.log.Wait(seq); err != nil {
		return db.logFailed(err)
	}
	return nil
}

// awaitOthers returns once the commits up to seq, which the caller may have
// read, are published.
func (db *DB) awaitOthers(seq uint64) error {
	if seq <= db.published() {
		return nil
	}
	if err := db.log.Wait(seq); err != nil {
		return db.stop(err)
	}
	return nil
}

func (db *DB) logFailed(err error) error {
	if errors.Is(err, wal.ErrClosed) {
		err = ErrClosed
	}
	_ = db.stop(err)
	return fmt.Errorf("%w: %w", ErrCommitUnknown, err)
}

// stop refuses all later writes, and returns what stopped then does. It may be
// called under any mutex.
func (db *DB) stop(cause error) error {
	err := fmt.Errorf("%w until the store is reopened: %w", ErrStopped, cause)
	if db.failure.CompareAndSwap(nil, &err) {
		db.requestCheckpoint() // the housekeeper tells the logger and the throttled writers
	}
	return db.stopped()
}

// stopped returns why writes have stopped, or nil.
func (db *DB) stopped() error {
	if err := db.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// writable returns why a write cannot begin, or nil.
func (db *DB) writable(ctx context.Context) error {
	if err := db.usable(ctx); err != nil {
		return err
	}
	if db.opts.ReadOnly {
		return fmt.Errorf("store is %w", ErrReadOnly)
	}
	return db.stopped()
}
