package kv

import (
	"context"
	"errors"
	"fmt"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/rangelock"
	"github.com/boltwork/boltwork/stripe"
	"github.com/boltwork/boltwork/trace"
)

// A Tx is a read-write transaction. It locks what it reads and writes, and
// keeps its writes to itself until it commits. One goroutine at a time may use it.
//
// Any error from its methods but [ErrNotFound] and [ErrExists] spoils it: its
// locks are released, later calls return that error, and nothing commits.
type Tx struct {
	*txState // nil once it has ended
	err      error
	managed  bool // Update ends it
}

// txState is the part of a transaction that the next one reuses.
type txState struct {
	db  *DB
	ctx context.Context
	txOptions
	visitor

	owner  *rangelock.Owner
	id     uint64 // the owner's, in this attempt
	writes writeSet
	read   uint64 // the newest commit that it may have read
}

// Err returns the error that has spoiled tx, if any. Check it after a scan.
func (tx *Tx) Err() error { return tx.err }

// usable returns the error with which a call must fail, if any.
func (tx *Tx) usable() error {
	switch {
	case tx.txState == nil:
		if tx.err == nil {
			tx.err = ErrTxDone
		}
		return ErrTxDone
	case tx.err != nil:
		return tx.err
	}
	return tx.spoil(tx.db.usable(tx.ctx))
}

// spoil makes err stick, unless it is nil.
func (tx *Tx) spoil(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, rangelock.ErrClosed) {
		err = ErrClosed
	}
	if tx.err == nil && tx.txState != nil {
		tx.err = err
		tx.owner.Release()
	}
	return err
}

// Get returns key's value, or [ErrNotFound]. It locks the key Shared, or
// Exclusive where readers have been going on to write.
func (tx *Tx) Get(key []byte) ([]byte, error) {
	e, err := tx.get(key, rangelock.Request{Mode: Shared, Adaptive: true})
	return e.Value, err
}

// GetForUpdate is Get with an Exclusive lock.
func (tx *Tx) GetForUpdate(key []byte) ([]byte, error) {
	e, err := tx.get(key, rangelock.Request{Mode: Exclusive})
	return e.Value, err
}

// GetShared is Get with a lock that is always Shared. It suits a key that many
// transactions read and few write.
func (tx *Tx) GetShared(key []byte) ([]byte, error) {
	e, err := tx.get(key, rangelock.Request{Mode: Shared})
	return e.Value, err
}

// Record is Get, with the value's expiry.
func (tx *Tx) Record(key []byte) (Record, error) {
	e, err := tx.get(key, rangelock.Request{Mode: Shared, Adaptive: true})
	return recordOf(key, &e, err)
}

func (tx *Tx) get(key []byte, q rangelock.Request) (e memtable.Entry, err error) {
	if err := tx.usable(); err != nil {
		return e, err
	}
	if err := checkKey(key); err != nil {
		return e, tx.spoil(err)
	}
	if !tx.writes.get(key, &e) {
		if err := tx.lockAndRead(key, q, &e); err != nil {
			return memtable.Entry{}, tx.spoil(err)
		}
	}
	if e.Deleted || stripe.Expired(e.Expiry, tx.now) {
		return memtable.Entry{}, ErrNotFound
	}
	return e, nil
}

// lockAndRead reads key's committed value: from its sublock if that has it.
func (tx *Tx) lockAndRead(key []byte, q rangelock.Request, e *memtable.Entry) error {
	slot, err := tx.lockKey(key, q)
	if err != nil {
		return err
	}
	if tx.declared != nil {
		return tx.readStored(key, e)
	}
	if v, ok := slot.Load(); ok {
		if e.Deleted, e.Expiry = !v.Found, v.Expiry; v.Found {
			e.Value = copyOf(v.Data)
		}
		tx.read = max(tx.read, v.Seq)
		tx.traceKey(trace.Hit, key, v.Seq)
		return nil
	}
	if err := tx.readStored(key, e); err != nil {
		return err
	}
	if e.Seq == 0 {
		e.Seq = tx.db.published() // the shards do not say which commit it was
	}
	slot.Fill(rangelock.Value{Data: e.Value, Found: !e.Deleted, Seq: e.Seq, Expiry: e.Expiry})
	tx.traceKey(trace.Fill, key, e.Seq)
	return nil
}

// readStored reads a key that tx has locked, from the memtables or a shard.
func (tx *Tx) readStored(key []byte, e *memtable.Entry) error {
	tx.traceIOBegin()
	p, at, err := tx.db.pinAt(tx.lane, allSubmitted)
	if err != nil {
		return err
	}
	err = p.get(nil, key, at.seq, e)
	p.release()
	tx.read = max(tx.read, e.Seq)
	tx.traceKey(trace.IOEnd, key, 0)
	return err
}

func (tx *Tx) traceIOBegin() {
	if t := tx.db.tracer; t.On() {
		t.Emit(trace.Event{Kind: trace.IOBegin, Owner: tx.id})
	}
}

func (tx *Tx) traceKey(kind trace.Kind, key []byte, seq uint64) {
	if t := tx.db.tracer; t.On() {
		e := trace.Event{Kind: kind, Owner: tx.id, Seq: seq, Flags: trace.Single, Start: key}
		if kind == trace.IOEnd {
			e.Mode = trace.SH
		}
		t.Emit(e)
	}
}

// Put sets key's value. A value that it replaces loses its expiry.
func (tx *Tx) Put(key, value []byte, opts ...PutOption) error {
	if err := tx.usable(); err != nil {
		return err
	}
	expiry, err := expiryFor(opts, tx.now)
	if err != nil {
		return tx.spoil(err)
	}
	return tx.spoil(tx.writeKey(&batch.Op{Kind: batch.Put, Key: key, Value: value, Number: expiry}))
}

// Insert is Put for a key that has no value. Otherwise it returns [ErrExists].
func (tx *Tx) Insert(key, value []byte, opts ...PutOption) error {
	switch _, err := tx.GetForUpdate(key); {
	case err == nil:
		return ErrExists
	case !errors.Is(err, ErrNotFound):
		return err
	}
	return tx.Put(key, value, opts...)
}

// Delete removes key if it is there.
func (tx *Tx) Delete(key []byte) error {
	if err := tx.usable(); err != nil {
		return err
	}
	return tx.spoil(tx.writeKey(&batch.Op{Kind: batch.Delete, Key: key}))
}

func (tx *Tx) writeKey(op *batch.Op) error {
	if err := checkRecord(op.Key, op.Value); err != nil {
		return err
	}
	if err := tx.writes.checkRoom(op); err != nil {
		return err
	}
	// A key that is only ever written gains nothing from a cached sublock.
	slot, err := tx.lockKey(op.Key, rangelock.Request{Mode: Exclusive, Points: -1})
	if err != nil {
		return err
	}
	if tx.writes.add(op); tx.declared == nil {
		tx.writes.slots = append(tx.writes.slots, slot)
	}
	return nil
}

// DeleteRange removes every key in r, with one lock and one log entry however
// many there are.
func (tx *Tx) DeleteRange(r Range) error {
	if err := tx.Lock(r, Exclusive); err != nil || r.Empty() {
		return err
	}
	op := batch.RangeOp(batch.DeleteRange, r)
	if err := tx.writes.checkRoom(&op); err != nil {
		return tx.spoil(err)
	}
	tx.writes.add(&op)
	return nil
}

// Lock locks r, keys and gaps alike, until the transaction ends.
func (tx *Tx) Lock(r Range, mode Mode) error {
	if err := tx.usable(); err != nil {
		return err
	}
	if err := checkLock(r, mode); err != nil {
		return tx.spoil(err)
	}
	return tx.spoil(tx.lockRange(r, rangelock.Request{Mode: mode}))
}

func checkLock(r Range, mode Mode) error {
	if mode != Shared && mode != Exclusive {
		return fmt.Errorf("%w: lock mode %d is neither Shared nor Exclusive", ErrInvalid, mode)
	}
	return checkRange(r)
}

// lockKey and lockRange take a lock, unless the transaction has declared its
// locks; then they only check that it has this one.
func (tx *Tx) lockKey(key []byte, q rangelock.Request) (rangelock.Slot, error) {
	if tx.declared != nil {
		return rangelock.Slot{}, tx.declared.checkKey(key, q.Mode)
	}
	q.NoWait = q.NoWait || tx.noWait
	return tx.owner.AcquireKey(tx.ctx, key, q)
}

func (tx *Tx) lockRange(r Range, q rangelock.Request) error {
	if tx.declared != nil {
		return tx.declared.check(r, q.Mode)
	}
	q.NoWait = tx.noWait
	return tx.owner.Acquire(tx.ctx, r, q)
}
