package kv

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/internal/spin"
	"github.com/boltwork/boltwork/rangelock"
	"github.com/boltwork/boltwork/stripe"
	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/wal"
)

// A DB is an open store. Its methods may be called from any goroutine.
//
// Lock order: range locks, then upkeep, then mu. Only upkeep is held across I/O.
type DB struct {
	dir    string
	opts   Options
	tracer *trace.Tracer
	locks  *rangelock.Manager
	log    *wal.Log // nil if read-only
	lanes  lanes

	current  atomic.Pointer[version] // changed under mu; nil once closed
	versions sync.WaitGroup          // those not yet released

	closed    atomic.Bool // set under mu
	closing   context.Context
	cancel    context.CancelFunc
	closeOnce func() error
	failure   atomic.Pointer[error] // why writes have stopped; never cleared

	txStates  sync.Pool
	scans     sync.Pool
	sequences sync.Map // name to *sequence
	counters  counters

	upkeep     chan struct{} // a mutex that guards store, and that a wait can give up
	store      *stripe.Store
	wake       chan struct{}  // asks for a checkpoint
	background sync.WaitGroup // the housekeeper, and whoever sorts a memtable

	_        cpu.CacheLinePad
	mu       spin.Mutex    // orders commits, and guards the fields below
	last     atomic.Uint64 // the newest commit; it is in the memtable and the log buffer
	throttle throttle
	reserved map[string]uint64 // each sequence's logged ceiling
	watchers []*Watcher
}

// published returns the newest commit that a snapshot may see.
func (db *DB) published() uint64 {
	if db.log == nil {
		return db.last.Load()
	}
	return db.log.Published()
}

// Get returns key's newest durable value, or [ErrNotFound]. It takes no lock.
func (db *DB) Get(ctx context.Context, key []byte) ([]byte, error) {
	return db.AppendValue(ctx, nil, key)
}

// AppendValue is Get, with the value appended to dst. Using one buffer again and
// again spares the garbage collector, which matters for large values. With an
// error it returns dst, whose spare capacity it may have written to.
func (db *DB) AppendValue(ctx context.Context, dst, key []byte) ([]byte, error) {
	if err := db.usable(ctx); err != nil {
		return dst, err
	}
	if err := checkKey(key); err != nil {
		return dst, err
	}
	p, at, err := db.pinPublished(db.lanes.pick())
	if err != nil {
		return dst, err
	}
	var e memtable.Entry
	err = p.get(dst, key, at.seq, &e)
	p.release()
	if err != nil {
		return dst, err
	}
	if e.Deleted || e.Expiry != 0 && stripe.Expired(e.Expiry, time.Now().UnixNano()) {
		return dst, ErrNotFound
	}
	return e.Value, nil
}

// Put sets key's value, in a transaction of its own.
func (db *DB) Put(ctx context.Context, key, value []byte, opts ...PutOption) error {
	var tx Tx
	return db.update(ctx, &tx, nil, func() error { return tx.Put(key, value, opts...) })
}

// Delete removes key if it is there, in a transaction of its own.
func (db *DB) Delete(ctx context.Context, key []byte) error {
	var tx Tx
	return db.update(ctx, &tx, nil, func() error { return tx.Delete(key) })
}

// Sync makes every commit so far durable. Only a NoSync store needs it.
func (db *DB) Sync() error {
	if err := db.usable(context.Background()); err != nil || db.log == nil {
		return err
	}
	if err := db.log.Sync(); err != nil {
		return db.logFailed(err)
	}
	return nil
}

// Tracer returns the switch that starts and stops tracing of the store.
func (db *DB) Tracer() *trace.Tracer { return db.tracer }

// A LockInfo is a sublock with its holders and waiters.
type LockInfo = rangelock.LockInfo

// Locks lists the sublocks that are held or waited for.
func (db *DB) Locks() []LockInfo { return db.locks.Locks() }

var errNilContext = fmt.Errorf("%w: the context is nil", ErrInvalid)

func (db *DB) usable(ctx context.Context) error {
	switch {
	case db == nil || db.closed.Load():
		return ErrClosed
	case ctx == nil:
		return errNilContext
	}
	return ctx.Err()
}

// untilClose returns a context that also ends, with the cause ErrClosed, when
// the store closes.
func (db *DB) untilClose(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(db.closing, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// causeOf reports the end of a context from untilClose as ErrClosed, if it was that.
func causeOf(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), ErrClosed) {
		return ErrClosed
	}
	return err
}
