package kv

import (
	"context"
	"errors"
	"fmt"

	"github.com/boltwork/boltwork/trace"
)

var (
	errNilFunc = fmt.Errorf("%w: the function is nil", ErrInvalid)
	errManaged = fmt.Errorf("%w: Commit or Rollback inside Update, which ends its own transaction", ErrInvalid)
)

// Update runs fn in a transaction, and commits it if fn returns nil and the
// transaction is not spoiled. When it returns nil the commit is durable. An error
// from ctx means that nothing was committed.
//
// fn runs again if its transaction is chosen to break a deadlock, so it should
// have no effects outside the transaction; see [Declare] for fn that must.
func (db *DB) Update(ctx context.Context, fn func(*Tx) error, opts ...TxOption) error {
	if fn == nil {
		return errNilFunc
	}
	tx := new(Tx)
	return db.update(ctx, tx, opts, func() error { return fn(tx) })
}

func (db *DB) update(ctx context.Context, tx *Tx, opts []TxOption, fn func() error) error {
	if err := db.begin(ctx, tx, opts); err != nil {
		return err
	}
	tx.managed = true
	defer func() {
		if tx.txState != nil { // fn panicked, or ended its goroutine
			_ = tx.rollback()
		}
	}()
	for {
		err := fn()
		if tx.err == nil && err == nil {
			return tx.commit()
		}
		if !errors.Is(tx.err, ErrDeadlock) || db.usable(ctx) != nil {
			if errors.Is(tx.err, ErrDeadlock) {
				err, tx.err = nil, db.usable(ctx)
			}
			return outcome(outcome(err, tx.err), tx.rollback())
		}
		tx.retry()
	}
}

// Begin starts a transaction that the caller ends with Commit or Rollback. It is
// not retried: after [ErrDeadlock], roll back and begin again. ctx governs all
// its calls, but only Commit, Rollback or a failed call releases its locks.
func (db *DB) Begin(ctx context.Context, opts ...TxOption) (*Tx, error) {
	tx := new(Tx)
	if err := db.begin(ctx, tx, opts); err != nil {
		return nil, err
	}
	return tx, nil
}

func (db *DB) begin(ctx context.Context, tx *Tx, opts []TxOption) error {
	// A store whose writes have stopped still serves transactions that only read.
	if err := db.writable(ctx); err != nil && !errors.Is(err, ErrStopped) {
		return err
	}
	s, ok := db.txStates.Get().(*txState)
	if !ok {
		s = &txState{db: db, owner: db.locks.NewOwner()}
	}
	s.ctx, tx.txState = ctx, s
	for _, opt := range opts {
		if opt != nil {
			opt(&s.txOptions)
		}
	}
	s.owner.Begin(s.label)
	s.id = s.owner.ID()
	db.lanes.pick().enter(&s.visitor)
	if s.declared == nil {
		return nil
	}
	for errors.Is(tx.spoil(tx.lockDeclared()), ErrDeadlock) {
		tx.retry()
	}
	if tx.err != nil {
		return outcome(tx.err, tx.rollback())
	}
	return nil
}

// retry starts over after a deadlock, as old as before. It need not wait for
// what the last attempt read, so long as it does before it ends.
func (tx *Tx) retry() {
	tx.traceEnd(trace.Abort, 0)
	tx.db.counters.retries.Add(1)
	tx.owner.Retry()
	tx.id, tx.err = tx.owner.ID(), nil
	tx.writes.reset()
	tx.leave()
	tx.lane.enter(&tx.visitor)
}

// Commit ends a transaction from [DB.Begin]. When it returns nil the writes are
// durable. After any error but [ErrCommitUnknown], they are discarded.
func (tx *Tx) Commit() error {
	if err := tx.endable(); err != nil {
		return err
	}
	return tx.commit()
}

// Rollback ends a transaction from [DB.Begin] and discards its writes. After
// Commit it returns [ErrTxDone] and does nothing, so it may be deferred.
func (tx *Tx) Rollback() error {
	if err := tx.endable(); err != nil {
		return err
	}
	return tx.rollback()
}

func (tx *Tx) endable() error {
	switch {
	case tx == nil || tx.txState == nil: // nil, as after a failed Begin
		return ErrTxDone
	case tx.managed:
		return tx.spoil(errManaged)
	}
	return nil
}

func (tx *Tx) commit() error {
	db := tx.db
	if err := tx.usable(); err != nil {
		return outcome(err, tx.rollback())
	}
	if tx.writes.count == 0 {
		return tx.endUnwritten(trace.Commit)
	}
	seq, err := db.submit(tx.ctx, tx.id, tx.writes.batch)
	if err != nil {
		return outcome(tx.spoil(err), tx.rollback())
	}
	tx.writes.storeInSublocks(seq)
	tx.owner.Release()
	// The state is recycled before the wait, so that the next transaction on this
	// processor finds it still in the cache.
	id := tx.id
	tx.recycle()
	err = db.await(seq)
	if db.tracer.On() {
		e := trace.Event{Kind: trace.Commit, Owner: id, Seq: seq}
		if err != nil {
			e.Kind, e.Seq = trace.Abort, 0
		}
		db.tracer.Emit(e)
	}
	return err
}

func (tx *Tx) rollback() error { return tx.endUnwritten(trace.Abort) }

// endUnwritten ends a transaction that logs nothing. What it has read must be
// durable before its caller can act on it.
func (tx *Tx) endUnwritten(kind trace.Kind) error {
	tx.owner.Release()
	err := tx.db.awaitOthers(tx.read)
	if err != nil {
		kind, tx.read = trace.Abort, 0
	}
	tx.traceEnd(kind, tx.read)
	tx.recycle()
	return err
}

func (tx *Tx) traceEnd(kind trace.Kind, seq uint64) {
	if !tx.db.tracer.On() {
		return
	}
	e := trace.Event{Kind: kind, Owner: tx.id, Seq: seq}
	switch {
	case errors.Is(tx.err, ErrDeadlock):
		e.Flags = trace.Victim
	case errors.Is(tx.err, ErrLockTimeout):
		e.Flags = trace.Timeout
	case tx.err != nil && tx.db.usable(tx.ctx) != nil:
		e.Flags = trace.Canceled
	}
	tx.db.tracer.Emit(e)
}

func (tx *Tx) recycle() {
	s := tx.txState
	tx.txState = nil
	s.leave()
	s.writes.reset()
	s.ctx, s.txOptions, s.read = nil, txOptions{}, 0
	s.db.txStates.Put(s)
}
